"""Hands one notification to Apprise, which is imported on use since it loads every service."""

import mimetypes
import re
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from django.conf import settings
from markdown_it import MarkdownIt

from agents.models import Destination, Notification
from tools.masking import mask, note_secret

if TYPE_CHECKING:
    from apprise import NotifyBase

SECONDS_TO_SEND = 120
NO_MAIL_SERVER = "No mail server is set. An administrator must set KREBS_MAIL_URL and restart Krebs."
# Neither tags nor pictures: a model's text must not make a mail program fetch anything.
MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
# Nor may it ring everyone in a chat. An invisible word joiner at these places keeps a mention plain text.
MENTION = re.compile(r"(?<!\w)[@!](?=(?:all|channel|everyone|here|subteam)\b)|<@", re.IGNORECASE)


class Undelivered(Exception):
    """The message says why, and holds no secret."""


def service_at(url: str) -> "NotifyBase | None":
    """None if Apprise cannot use the URL. Nothing is contacted."""
    from apprise import Apprise, AppriseAsset

    note_secret(url)
    return Apprise.instantiate(url, asset=AppriseAsset(app_id="Krebs", app_desc="Krebs", app_url=settings.KREBS_URL))


def deliver(notification: Notification) -> None:
    from apprise import Apprise
    from apprise.attachment.memory import AttachMemory

    url = url_of(notification.recipient)
    service = service_at(url)
    if service is None:
        raise Undelivered("The URL of its mail server or destination is not one that Apprise can use.")
    title, body = notification.title, notification.body
    if "@" in notification.recipient:
        # Apprise's own parser would send what is meant for o'brien@ to brien@.
        service.targets = [(False, notification.recipient)]  # type: ignore[attr-defined]
    else:
        title, body = (MENTION.sub("\\g<0>\u2060", text) for text in (title, body))
    as_html = notification.is_markdown and url.startswith("mailto")
    files = [
        AttachMemory(bytes(output.content), output.name, mimetypes.guess_type(output.name)[0])
        for output in (notification.attachments.all() if service.attachment_support else ())
    ]
    result = Apprise(service).notify(
        MARKDOWN.render(body) if as_html else body,
        title,
        body_format="html" if as_html else "text",
        attach=files or None,
        timeout=SECONDS_TO_SEND,
    )
    if not result:
        said = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
        raise Undelivered(mask(said, [url, service.password or ""])[:1000] or "The service did not take the message.")


def url_of(recipient: str) -> str:
    if destination := Destination.objects.filter(name=recipient).first():
        return destination.url
    if "@" not in recipient:
        raise Undelivered(f"There is no destination named {recipient}.")
    if not settings.KREBS_MAIL_URL:
        raise Undelivered(NO_MAIL_SERVER)
    server = urlsplit(settings.KREBS_MAIL_URL)
    options = dict(parse_qsl(server.query)) | {"to": recipient}
    return server._replace(path="", query=urlencode(options, quote_via=quote)).geturl()
