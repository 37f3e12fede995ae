"""Leaves out what stands under a sheet's table. A record is a row with its line's number in front."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

from tools.sql.layout import VALUE, cells_filled

_FOOTER_ROWS = 10
_SUBTOTAL = re.compile(r"(.+ )?(sub-?)?total:?|total .+|zwischensumme:?|.+ ergebnis", re.IGNORECASE)
_TOTAL = re.compile(
    r"((grand )?totals?|sum|summe|gesamt(ergebnis)?|totale|totaal|total général|合计|合計):?", re.IGNORECASE
)


def without_footer(path: str, records: Iterator[list[str]], notes: list[str]) -> Iterator[list[str]]:
    """Totals would double every sum, and remarks under the table would count as rows."""
    last: deque[list[str]] = deque()
    subtotal: list[str] = []
    for record in records:
        last.append(record)
        if len(last) > _FOOTER_ROWS:
            subtotal = subtotal or (last[0] if _is_sum(last[0], _SUBTOTAL) else [])
            yield last.popleft()
    rows = list(last)
    end = _table_end(rows)
    for record in rows[end:]:
        kind = "totals" if _is_sum(record, _TOTAL) else "a remark"
        notes.append(f"{path}, line {record[0]}, was taken for {kind} and skipped: {_shown(record)}.")
    if subtotal := subtotal or next((record for record in rows[:end] if _is_sum(record, _SUBTOTAL)), []):
        notes.append(f"{path}, line {subtotal[0]}, may be a subtotal, but counts as data: {_shown(subtotal)}.")
    yield from rows[:end]


def _table_end(records: list[list[str]]) -> int:
    """A remark fills only the first cell, and follows an empty line or the totals."""
    end = len(records)
    while end and records[end - 1][1] and cells_filled(records[end - 1][1:]) == 1:
        end -= 1
    if end and _is_sum(records[end - 1], _TOTAL):
        return end - 1
    set_apart = 0 < end < len(records) and int(records[end][0]) > int(records[end - 1][0]) + 1
    in_words = all(" " in record[1] and not VALUE.fullmatch(record[1]) for record in records[end:])
    return end if set_apart and in_words and _lies_close(records[:end]) else len(records)


def _lies_close(records: list[list[str]]) -> bool:
    """Where every row takes several lines, a gap means nothing."""
    return len(records) < 2 or any(int(after[0]) == int(before[0]) + 1 for before, after in pairwise(records))


def _is_sum(record: list[str], labels: re.Pattern[str]) -> bool:
    cells = filter(None, record[1:])
    if not labels.fullmatch(next(cells, "")):
        return False
    values = list(cells)
    return bool(values) and all(re.search(r"\d", value) for value in values)


def _shown(record: list[str]) -> str:
    return " | ".join(filter(None, record[1:]))[:200]
