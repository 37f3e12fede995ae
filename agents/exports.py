"""Rows as CSV or JSON Lines, in pieces, so that an export of any size takes little memory."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from django.db.models import QuerySet

from tools.sql.results import inert

MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl; charset=utf-8"}
BATCH = 500
# What a spreadsheet's cell holds.
LONGEST_CELL = 32_000


def batches(rows: QuerySet) -> Iterator[list[Any]]:
    """Oldest first, a query each, so that a slow download holds no cursor open."""
    rows = rows.order_by("pk")
    batch = list(rows[:BATCH])
    while batch:
        yield batch
        batch = list(rows.filter(pk__gt=batch[-1].pk)[:BATCH]) if len(batch) == BATCH else []


def export(rows: QuerySet, facts: Callable[[Any], dict[str, Any]], columns: Sequence[str], kind: str) -> Iterator[str]:
    if kind == "csv":
        # Without the byte order mark, Excel does not take it for UTF-8.
        yield "\ufeff" + csv_lines([columns])
    for batch in batches(rows):
        records = map(facts, batch)
        if kind == "csv":
            yield csv_lines([[cell(record[name]) for name in columns] for record in records])
        else:
            yield "".join(f"{json.dumps(record)}\n" for record in records)


def csv_lines(rows: Sequence[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def cell(value: Any) -> str:
    if isinstance(value, list):
        value = "\n".join(value)
    elif isinstance(value, dict):
        value = json.dumps(value, ensure_ascii=False)
    text = "" if value is None else str(value)
    return inert(f"{text[:LONGEST_CELL]}…" if text[LONGEST_CELL:] else text)
