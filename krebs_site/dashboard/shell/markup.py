"""Text from people, models and tools as HTML in which it stays text."""

import posixpath
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

import nh3
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name, find_lexer_class_for_filename
from pygments.token import STANDARD_TYPES
from pygments.util import ClassNotFound

# Longer texts are shown whole, without colour or formatting: lexers are slow on them.
LONGEST_HIGHLIGHTED = 50_000
LONGEST_MARKDOWN = 200_000
UNUSUAL = re.compile(r"[^\t\n -~]")
# Letters and marks by category, which all the same draw nothing.
BLANK = re.compile(r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
# A link with no scheme that starts at no root, such as reports/q4.md#totals.
FILE_LINK = re.compile(r"([^:/?#]+(?:/[^?#]*)?)(?:[?#].*)?")
TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


def reveal(match: re.Match[str]) -> str:
    character = match[0]
    if unicodedata.category(character)[0] not in "CZ" and not BLANK.match(character):
        return character
    label = "CR" if character == "\r" else f"U+{ord(character):04X}"
    return f'<mark class="invisible" title="{unicodedata.name(character, "control character")}">{label}</mark>'


def visible(text: object) -> SafeString:
    """Escaped, with each invisible or direction-changing character replaced by its number."""
    return mark_safe(UNUSUAL.sub(reveal, escape(text)))


def terminal(text: str) -> SafeString:
    return visible(TERMINAL_COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


@lru_cache(maxsize=256)
def lexer_for(language_or_path: str) -> Lexer | None:
    try:
        found = find_lexer_class_by_name(language_or_path)
    except ClassNotFound:
        found = find_lexer_class_for_filename(language_or_path)  # type: ignore[assignment]
    return found() if found else None


def highlight(text: str, language_or_path: str = "") -> SafeString:
    lexer = lexer_for(language_or_path[-200:]) if language_or_path and len(text) <= LONGEST_HIGHLIGHTED else None
    # The usual `get_tokens` drops a byte order mark and rewrites line ends, which an approver must see.
    tokens = [(kind, value) for _, kind, value in lexer.get_tokens_unprocessed(text)] if lexer else []
    if "".join(value for _, value in tokens) != text:
        return visible(text)
    spans = (f'<span class="t-{STANDARD_TYPES.get(kind, "")}">{visible(value)}</span>' for kind, value in tokens)
    return mark_safe("".join(spans))


def code(text: object, language_or_path: str = "") -> SafeString:
    return mark_safe(f'<pre class="code"><code>{highlight(str(text), language_or_path)}</code></pre>')


def diff_lines(text: str) -> Iterator[tuple[str, int | str, int | str, str]]:
    """Kind, old number, new number and text. Hunks are counted, since a removed `-- note` looks like a header."""
    old = new = old_left = new_left = 0
    for line in text.removesuffix("\n").split("\n"):
        if hunk := HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            yield "hunk", "", "", line
        elif line.startswith("+") and new_left > 0:
            yield "added", "", new, line
            new, new_left = new + 1, new_left - 1
        elif line.startswith("-") and old_left > 0:
            yield "removed", old, "", line
            old, old_left = old + 1, old_left - 1
        elif line.startswith(" ") and old_left > 0:
            yield "same", old, new, line
            old, new, old_left, new_left = old + 1, new + 1, old_left - 1, new_left - 1
        else:
            yield "note", "", "", line


def diff(text: str) -> SafeString:
    rows = (
        f'<div class="{kind}"><i>{old}</i><i>{new}</i><code>{visible(line)}</code></div>'
        for kind, old, new, line in diff_lines(text)
        if not (kind == "note" and line.startswith(("--- ", "+++ ")))
    )
    return mark_safe(f'<div class="diff">{"".join(rows)}</div>')


def diff_size(text: str) -> SafeString:
    kinds = [kind for kind, *_ in diff_lines(text)]
    added, removed = kinds.count("added"), kinds.count("removed")
    return mark_safe(f'<span class="diff-size"><b class="good">+{added}</b> <b class="bad">−{removed}</b></span>')


def aimed(link: Token, address: object, shown_at: str) -> str:
    """The opening tag of a link. One to a file leads to the page that shows it, or nowhere if there is none."""
    if file := FILE_LINK.fullmatch(str(address)):
        if not shown_at:
            return "<a>"
        page, _, own_path = shown_at.partition("?path=")
        path = posixpath.normpath(posixpath.join(posixpath.dirname(own_path), unquote(file[1])))
        address = f"{page}?path={quote(path, errors='replace')}"
    title = f' title="{escape(link.attrs["title"])}"' if "title" in link.attrs else ""
    return f'<a href="{escape(address)}"{title}>'


def link_open(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: dict[str, str]) -> str:
    return aimed(tokens[index], tokens[index].attrs["href"], env["shown_at"])


def image_as_link(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: dict[str, str]) -> str:
    """Loading a picture would send its address, and whatever a model put into it, to another host."""
    image = tokens[index]
    return f"{aimed(image, image.attrs['src'], env['shown_at'])}{escape(image.content or 'picture')}</a>"


def table_cell(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    alignment = str(tokens[index].attrs.get("style", "left")).removeprefix("text-align:")
    return f'<{tokens[index].tag} class="{alignment}">'


def fence(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    return code(tokens[index].content, tokens[index].info.strip().partition(" ")[0])


PARSER = MarkdownIt("js-default", {"breaks": True})
PARSER.add_render_rule("link_open", link_open)
PARSER.add_render_rule("image", image_as_link)
PARSER.add_render_rule("th_open", table_cell)
PARSER.add_render_rule("td_open", table_cell)
PARSER.add_render_rule("fence", fence)
PARSER.add_render_rule("code_block", fence)
CLEANER = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS - {"img"},
    attributes={"*": {"class", "title"}, "a": {"href"}, "ol": {"start"}},
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer nofollow",
)


def markdown(text: str, shown_at: str = "") -> SafeString:
    """`shown_at` is the page that shows the files beside this text, with `?path=` and its own path if it is one."""
    html = code(text) if len(text) > LONGEST_MARKDOWN else CLEANER.clean(PARSER.render(text, {"shown_at": shown_at}))
    return mark_safe(f'<div class="prose">{html}</div>')
