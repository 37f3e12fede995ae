"""Reads CSV files as people save them into typed DuckDB views."""

import csv
import glob
from pathlib import Path
from uuid import uuid4

from duckdb import DuckDBPyConnection

from tools.results import ToolError
from tools.sql.columns import Column, Conventions, literal, typed
from tools.sql.footers import without_footer
from tools.sql.layout import MAX_ROW_BYTES, data_rows, find_layout

MAX_FILES = 500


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
            layout = find_layout(path, file)
            with clean.open("w", encoding="utf-8", newline="") as target:
                csv.writer(target).writerows(without_footer(path, data_rows(path, file, layout), notes))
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
