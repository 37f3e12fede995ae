"""Runs a statement on a named connection. It runs in the worker, so credentials never enter a sandbox."""

import json
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from threading import Event

from tools.results import ToolError
from tools.sql import postgres, sqlite
from tools.sql.results import Answer, Database, Stream, all_rows, write_lines

_MAX_DECIMAL_DIGITS = 38


def open_query(database: Database, sql: str, timeout: float, interrupted: Event) -> AbstractContextManager[Stream]:
    """Without `sql`, it lists the tables."""
    if "\0" in sql:
        raise ToolError("The query holds a NUL character. Remove it.")
    engine = sqlite if database.kind == "sqlite" else postgres
    deadline = time.monotonic() + timeout
    return engine.query(
        database, sql.strip() or engine.TABLES, lambda: interrupted.is_set() or time.monotonic() > deadline
    )


def try_connection(database: Database) -> str:
    """Says what an agent would see. Raises ToolError for what an agent would be refused."""
    with open_query(database, "", 15, Event()) as stream:
        count = sum(1 for _ in stream.rows)
    return f"{database.name} works, and shows {count} table{'' if count == 1 else 's'}."


def stage_rows(stream: Stream, count: int, target: Path, limit_mb: int) -> tuple[Answer, list[str]]:
    """Writes the rows as lines of JSON for DuckDB to make Parquet of, and gives the types that lose no digit."""
    answer = Answer(stream.columns, [])
    digits = {position: (1, 0) for position, name in enumerate(stream.types) if name == "DECIMAL"}

    def lines() -> Iterator[str]:
        for row in all_rows(stream, answer, count):
            for position, (whole, fraction) in digits.items():
                before, _, after = (row[position] or "0").lstrip("-").partition(".")
                length = len(before) if before.isdigit() else _MAX_DECIMAL_DIGITS + 1
                digits[position] = max(whole, length), max(fraction, len(after))
            yield json.dumps({"row": row}) + "\n"

    write_lines(lines(), target, limit_mb)
    types = [name or "VARCHAR" for name in stream.types]
    for position, (whole, fraction) in digits.items():
        fits = whole + fraction <= _MAX_DECIMAL_DIGITS
        types[position] = f"DECIMAL({_MAX_DECIMAL_DIGITS}, {fraction})" if fits else "VARCHAR"
    return answer, types
