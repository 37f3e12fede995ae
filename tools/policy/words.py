"""The value of one shell word, where it can be told without running anything."""

import re
from dataclasses import dataclass

_PIECE = re.compile(
    r"""'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)"|\\(?P<escaped>.)|(?P<bare>[^'"\\]+|.)""", re.S
)
# `$?` is a number, and a `$` before a space or the end is only itself.
_EXPANSION = re.compile(r"`|\$[\w{(\[@*#!$-]")
_NOT_PLAIN = re.compile(r"""[\s;&|<>()'"\\]""")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")


@dataclass(frozen=True)
class Word:
    """`text` has its quotes removed. When it is not `known`, it still holds the expansions as they were written."""

    text: str
    known: bool = True

    @property
    def is_assignment(self) -> bool:
        return bool(_ASSIGNMENT.match(self.text))


def expands(text: str) -> bool:
    return bool(_EXPANSION.search(text))


def read_word(source: str) -> Word:
    text, unquoted, known = [], [], True
    for piece in _PIECE.finditer(source):
        if (double := piece["double"]) is not None:
            known &= not _EXPANSION.search(re.sub(r"(?s)\\.", " ", double))
            text.append(re.sub(r'\\([$`"\\])|\\\n', r"\1", double))
        elif (bare := piece["bare"]) is not None:
            quotes_in_its_own_way = bare.endswith("$") and source.startswith(("'", '"'), piece.end())
            known &= not (quotes_in_its_own_way or _EXPANSION.search(bare) or _NOT_PLAIN.search(bare))
            text.append(bare.removesuffix("$") if quotes_in_its_own_way else bare)
            unquoted.append(bare)
        else:
            text.append(piece["escaped"] or piece["single"])
    return Word("".join(text), known and not _has_alternatives("".join(unquoted)))


def _has_alternatives(unquoted: str) -> bool:
    """`{a,b}` and `{1..3}` become several words. Git's `@{u}..HEAD` does not."""
    braced = unquoted.partition("{")[2].rpartition("}")[0]
    return "," in braced or ".." in braced


def split_words(line: str) -> list[str]:
    """The words of a rule, unquoted. Raises ValueError for an open quote."""
    word = r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\])+"""
    if re.sub(word, "", line).strip():
        raise ValueError("a quote is not closed")
    return [read_word(source).text for source in re.findall(word, line)]
