"""Reads CSV files as people save them: any common separator, a title above the header, empty rows and columns."""

import csv
import glob
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import TextIO
from uuid import uuid4

from duckdb import DuckDBPyConnection

from tools.results import ToolError
from tools.sql.columns import Column, Conventions, literal, typed

MAX_FILES = 500
MAX_COLUMNS = 2_000
MAX_ROW_BYTES = 16 * 2**20
SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 200
_FOOTER_ROWS = 10
_VALUE = re.compile(r"[-+]?\d[\d.,:/ -]*")
_DATE = re.compile(r"\d{1,4}([./-])\d\d?\1\d{1,4}")
_SUBTOTAL = re.compile(r"(.+ )?(sub-?)?total:?|total .+|zwischensumme:?|.+ ergebnis", re.IGNORECASE)
_TOTAL = re.compile(
    r"((grand )?totals?|sum|summe|gesamt(ergebnis)?|totale|totaal|total général|合计|合計):?", re.IGNORECASE
)


@dataclass(frozen=True)
class Layout:
    separator: str
    # Rows above the data, empty ones and the header included.
    skipped: int
    names: list[str]
    title: str
    has_header: bool
    units: str


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def load_sheets(
    connection: DuckDBPyConnection, name: str, conventions: Conventions, scratch: Path, notes: list[str]
) -> None:
    """Makes a typed view called `name`, of one file or of all that a wildcard matches."""
    paths = [name] if Path(name).is_file() else sorted(glob.glob(name, recursive=True))  # noqa: PTH207
    if not paths:
        raise ToolError(f"{name} does not exist. Look for it with file.search.")
    if len(paths) > MAX_FILES:
        raise ToolError(f"{name} matches more than {MAX_FILES} files. Use read_csv('{name}', header = true).")
    selects = [_load(connection, path, conventions, scratch, notes) for path in paths]
    connection.execute(f"CREATE VIEW {identifier(name)} AS {' UNION ALL BY NAME '.join(selects)}")


def _load(connection: DuckDBPyConnection, path: str, conventions: Conventions, scratch: Path, notes: list[str]) -> str:
    table = f"sheet_{uuid4().hex}"
    clean = scratch / table
    csv.field_size_limit(MAX_ROW_BYTES)
    try:
        if not Path(path).resolve().is_relative_to(Path.cwd()):
            raise ToolError(f"{path} is outside the workspace.")
        with Path(path).open(encoding=conventions.encoding or "utf-8-sig", newline="") as file:
            layout = _layout(path, file)
            with clean.open("w", encoding="utf-8", newline="") as target:
                csv.writer(target).writerows(_without_footer(path, _records(path, file, layout), notes))
    except UnicodeError as error:
        raise ToolError(
            f"{path} is not {conventions.encoding or 'UTF-8'} text. Set encoding to the one it was saved in: "
            "Excel uses cp1252 for CSV in western Europe and the Americas, and utf-16 for Unicode text."
        ) from error
    except (OSError, LookupError) as error:
        raise ToolError(f"{path} cannot be read: {error}.") from error
    fields = ", ".join(["line: 'BIGINT'", *(f"c{position}: 'VARCHAR'" for position in range(len(layout.names)))])
    connection.execute(
        f"CREATE TABLE {table} AS FROM read_csv({literal(str(clean))}, columns = {{{fields}}}, auto_detect = false,"
        f""" header = false, delim = ',', quote = '"', escape = '"', new_line = '\\r\\n',"""
        f""" max_line_size = {MAX_ROW_BYTES})"""
    )
    clean.unlink()
    if layout.title:
        notes.append(f"{path}: the rows above the table were skipped, starting with {layout.title[:80]!r}.")
    if layout.units:
        notes.append(f"{path}: the row under the header was taken for units and skipped: {layout.units[:80]}.")
    if not layout.has_header:
        notes.append(f"{path} has no header row, so its columns are called column1, column2 and so on.")
    columns = [Column(path, table, f"c{position}", name) for position, name in enumerate(_unique(layout.names))]
    kept = [
        column
        for column, name in zip(columns, layout.names, strict=True)
        if name or connection.execute(f"SELECT count({column.source}) FROM {table}").fetchall()[0][0]
    ]
    expressions = typed(connection, kept, layout.separator, conventions, notes)
    named = (f"{expression} AS {identifier(column.name)}" for column, expression in zip(kept, expressions, strict=True))
    return f"SELECT {', '.join(named)} FROM {table}"


def _rows(file: TextIO, separator: str, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts."""
    file.seek(0)
    reader, line = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict), 1
    try:
        for row in reader:
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ToolError(f"{file.name}, line {line}: {error}. Check the quotes on that line.") from error


def _layout(path: str, file: TextIO) -> Layout:
    first = file.readline(MAX_ROW_BYTES)
    if "\0" in first:
        raise ToolError(f"{path} is binary, or UTF-16 text. For the latter, set encoding to utf-16.")
    # Excel reads the separator from such a first line, so exports made for it have one.
    declared = re.fullmatch(r'"?sep=(.)"?\s*', first, re.IGNORECASE)
    samples = {
        separator: [row for _, row in islice(_rows(file, separator), _SAMPLE_ROWS)]
        for separator in (declared[1] if declared else SEPARATORS)
    }
    for rows in samples.values() if declared else ():
        rows[0] = []
    separator = max(samples, key=lambda each: _fit(samples[each]))
    rows = samples[separator]
    if not any(map(any, rows)):
        raise ToolError(f"{path} is empty.")
    start = _table_start(rows)
    head = rows[start]
    if len(head) > MAX_COLUMNS:
        raise ToolError(f"{path} has more than {MAX_COLUMNS:,} columns.")
    if len(head) == 1:
        # In a file of one column, a comma is part of a value.
        separator = "\0"
    has_header = not _is_data(head, [row for row in rows[start + 1 :] if any(row)])
    title = next((cell for row in rows[:start] for cell in row if cell), "")
    units = _units(*rows[start + 1 : start + 3]) if has_header and rows[start + 2 :] else ""
    names = head if has_header else [""] * len(head)
    return Layout(separator, start + has_header + bool(units), names, title, has_header, units)


def _units(row: list[str], below: list[str]) -> str:
    """A row of units has no label, and only words or signs above numbers."""
    pairs = [(cell, value) for cell, value in zip(row, below, strict=False) if cell]
    fits = not any(row[:1]) and all(_VALUE.fullmatch(value) and not re.search(r"\d", cell) for cell, value in pairs)
    return ", ".join(cell for cell, _ in pairs) if fits else ""


def _fit(rows: list[list[str]]) -> tuple[int, int]:
    """The right separator splits most rows alike, and one of them is a header. Decimal commas split only the data."""
    split = [row for row in rows if any(row) and len(row) > 1]
    if not split:
        return 0, 0
    width, count = Counter(map(len, split)).most_common(1)[0]
    others_inside = sum(any(other in cell for other in ";\t|") for cell in split[0] + split[-1])
    return count - min(others_inside, 1), width


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _table_start(rows: list[list[str]]) -> int:
    """A title fills few cells. The header fills about as many as the rows under it."""
    filled = [(position, row) for position, row in enumerate(rows) if any(row)]
    counts = sorted(_filled(row) for _, row in filled)
    usual = counts[len(counts) // 2] if len(filled) > 10 else counts[-1]
    if counts[-1] > 1 and all(re.fullmatch(r"-?[\d.]+(,\d+)?", ",".join(row)) for _, row in filled[1:]):
        return filled[0][0]
    all_text = not any(_VALUE.fullmatch(cell) for _, row in filled for cell in row)
    for index, (position, row) in enumerate(filled):
        following = filled[index + 1][1] if index + 1 < len(filled) else []
        heads_it = (
            len(row) >= len(following) and not any(map(_VALUE.fullmatch, row)) and any(map(_VALUE.fullmatch, following))
        )
        # Where all is text, a header that leaves one column unnamed still comes first.
        lacks_one = all_text and len(row) >= usual and 2 <= _filled(row) == usual - 1
        if _filled(row) >= usual or lacks_one or (heads_it and _filled(row) * 2 >= usual):
            return position
    return filled[0][0]


def _is_data(head: list[str], rows: list[list[str]]) -> bool:
    """Years head columns too, and dates those of numbers. Other values in the first row show that it is no header."""
    values = [cell for cell in head if _VALUE.fullmatch(cell) and not re.fullmatch(r"(19|20)\d\d(-\d\d)?", cell)]
    return bool(values) and all(
        all(bool(kind.fullmatch(cell)) == bool(kind.fullmatch(below)) for kind in (_VALUE, _DATE))
        for row in rows[:1]
        for cell, below in zip(head, row, strict=False)
        if cell and below
    )


def _records(path: str, file: TextIO, layout: Layout) -> Iterator[list[str]]:
    width = len(layout.names)
    for line, row in islice(_rows(file, layout.separator, strict=True), layout.skipped, None):
        if len(row) != width:
            if any(row[width:]):
                raise ToolError(
                    f"{path}, line {line}, has {len(row)} values under {width} headings. "
                    f"A value that holds {layout.separator!r} must be in quotes."
                )
            row = (row + [""] * width)[:width]
        if any(row) and row != layout.names and row[0] != "```":
            yield [str(line), *row]


def _without_footer(path: str, records: Iterator[list[str]], notes: list[str]) -> Iterator[list[str]]:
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
    while end and records[end - 1][1] and _filled(records[end - 1][1:]) == 1:
        end -= 1
    if end and _is_sum(records[end - 1], _TOTAL):
        return end - 1
    set_apart = 0 < end < len(records) and int(records[end][0]) > int(records[end - 1][0]) + 1
    in_words = all(" " in record[1] and not _VALUE.fullmatch(record[1]) for record in records[end:])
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


def _unique(names: list[str]) -> list[str]:
    taken: set[str] = set()
    unique = []
    for position, given in enumerate(names, 1):
        name = " ".join(given.split()) or f"column{position}"
        while name.lower() in taken:
            name = f"{name}_{position}"
        taken.add(name.lower())
        unique.append(name)
    return unique
