"""The outbox. `post` only writes rows, so a slow or absent service never holds up a run; the scheduler sends them."""

import logging
from collections.abc import Iterable, Sequence
from datetime import timedelta

from django.db import connection, transaction
from django.utils import timezone

from agents.announcements import announce_change
from agents.models import Notification, Output, Run
from agents.notifications.delivery import SECONDS_TO_SEND, Undelivered, deliver
from memory.statements import only_if_any
from memory.storable import storable_text
from tools.grants import masked

logger = logging.getLogger(__name__)

Status = Notification.Status
# The pause after each failed attempt. Together they outlast a day.
PAUSES = [timedelta(minutes=minutes) for minutes in (0.25, 1, 5, 15, 30, 60, 120, 240, 480, 720)]
# A sender that has not reported back by then has died.
LEASE = timedelta(seconds=2 * SECONDS_TO_SEND)
SENDERS = 3


def post(
    key: str,
    recipients: Iterable[str],
    title: str,
    body: str,
    *,
    run: Run | None = None,
    is_markdown: bool = False,
    attachments: Sequence[Output] = (),
) -> None:
    """Call it in the transaction that gives cause. A recipient who was told of `key` before is not told again."""
    title = " ".join(storable_text(masked(title)).split())[:200]
    message = {"run": run, "title": title, "body": storable_text(masked(body)), "is_markdown": is_markdown}
    for recipient in recipients:
        notification, is_new = Notification.objects.get_or_create(key=key, recipient=recipient, defaults=message)
        if is_new and attachments:
            notification.attachments.add(*attachments)


@only_if_any(lambda: Notification.objects.filter(status=Status.WAITING))
def send_due() -> None:
    """Any number of senders may do this at once."""
    while notification := claim():
        try:
            deliver(notification)
        except Undelivered as error:
            settle(notification, str(error))
        except Exception as error:
            logger.exception("The notification %s was not sent", notification.id)
            settle(notification, f"Krebs met an internal error ({type(error).__name__}). The scheduler's log has more.")
        else:
            settle(notification)


def claim() -> Notification | None:
    now = timezone.now()
    due = Notification.objects.filter(status=Status.WAITING, next_attempt_at__lte=now).order_by("next_attempt_at")
    with transaction.atomic():
        if notification := due.select_for_update(no_key=True, skip_locked=True).first():
            notification.attempts += 1
            notification.next_attempt_at = now + LEASE
            notification.save(update_fields=["attempts", "next_attempt_at"])
    connection.close()
    return notification


def settle(notification: Notification, error: str = "") -> None:
    now, row = timezone.now(), Notification.objects.filter(id=notification.id, status=Status.WAITING)
    if not error:
        row.update(status=Status.SENT, sent_at=now, error="")
    elif notification.attempts > len(PAUSES):
        row.update(status=Status.FAILED, error=storable_text(error))
    else:
        row.update(next_attempt_at=now + PAUSES[notification.attempts - 1], error=storable_text(error))
    if notification.run:
        announce_change("runs", notification.run.agent_id)
