"""Turns text into the terms that keyword search compares."""

import re
import unicodedata
from datetime import date
from functools import lru_cache

from py_rust_stemmers import SnowballStemmer

MAX_TERM_LENGTH = 64
# Thai, kana, Han and Hangul: scripts in which spaces do not mark where a word ends.
UNSPACED = "\u0e00-\u0e7f\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
# The vowel signs of Indic scripts are part of a word, though `\w` leaves them out.
WORD = re.compile(rf"([{UNSPACED}]+)|((?:[^\W_{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+)")
ACCENT = re.compile("[\u0300-\u036f]")
# Pasted terminal output has them, right against its words.
COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
STOP_WORDS = """
    a about am an and any are as at be been being but by can could d did do does for from had has have he her hers him
    his how i if in into is it its ll m me my of on or our re s she should so t than that the their them then there
    these they this those to us ve was we were what when where which who whom why will with would you your
"""
IGNORED = frozenset(STOP_WORDS.split())

stem = lru_cache(maxsize=20_000)(SnowballStemmer("english").stem_word)


def terms_of(text: str) -> list[str]:
    """Stems of words; of unspaced scripts, every character and every pair of neighbours."""
    plain = unicodedata.normalize("NFC", ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    terms: list[str] = []
    for run, word in WORD.findall(COLOUR_CODE.sub("", plain)):
        if run:
            terms += [*run, *(run[start : start + 2] for start in range(len(run) - 1))]
            continue
        humps = CAMEL_HUMP.split(word)
        for part in [word, *humps] if len(humps) > 1 else humps:
            if (folded := part.casefold()[:MAX_TERM_LENGTH]) not in IGNORED:
                terms.append(stem(folded))
    return terms


def terms_of_path(path: str) -> list[str]:
    """A note's name says what it is about. A date in it is also spelt as people ask for it."""
    return terms_of(ISO_DATE.sub(with_month_name, path.removeprefix("memory/")[: -len(".md")]))


def with_month_name(match: re.Match[str]) -> str:
    try:
        day = date.fromisoformat(match[0])
    except ValueError:
        return match[0]
    return f"{match[0]} {day:%B} {day.day if day.day < 10 else ''}"
