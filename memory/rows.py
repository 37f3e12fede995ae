"""Writes a model's row as `statements` does: plain values only, and no signals."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.db import models
from psycopg.types.json import Jsonb

from memory.statements import current, marks_for, query_aside, write

SERIALS = "SELECT nextval(pg_get_serial_sequence(name, 'id')) FROM unnest(%s::text[]) name"


def number(rows: Sequence[models.Model]) -> None:
    """Gives new rows their serial numbers, so that others can refer to them before they are written."""
    for row, (serial,) in zip(rows, query_aside(SERIALS, [[row._meta.db_table for row in rows]]), strict=True):
        row.pk = serial


def insert(row: models.Model) -> None:
    columns, values = _stored(row, [name for name in _columns(type(row)) if row.__dict__[name] is not None])
    table = row._meta.db_table
    write(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks_for(values)})", values, (table, row.pk))
    row._state.adding, row._state.db = False, "default"


def update(row: models.Model, names: Sequence[str]) -> None:
    """A row whose insert still waits in the batch is inserted as it is now."""
    table, held = row._meta.db_table, current.batch.held if current.batch else {}
    if (table, row.pk) in held and held[table, row.pk][0].startswith("INSERT"):
        del held[table, row.pk]
        insert(row)
        return
    columns, values = _stored(row, names)
    write(f"UPDATE {table} SET {' = %s, '.join(columns)} = %s WHERE id = %s", [*values, row.pk], (table, row.pk))


@cache
def _columns(model: type[models.Model]) -> dict[str, tuple[str, bool]]:
    """By attribute: the quoted column, and whether it holds JSON."""
    return {f.attname: (f'"{f.column}"', isinstance(f, models.JSONField)) for f in model._meta.concrete_fields}


def _stored(row: models.Model, names: Sequence[str]) -> tuple[list[str], list[Any]]:
    columns, values = _columns(type(row)), row.__dict__
    return (
        [columns[name][0] for name in names],
        [Jsonb(values[name]) if columns[name][1] and values[name] is not None else values[name] for name in names],
    )
