"""Prepared SQL for what runs at every step or every tick. There, the ORM's compiler costs more than the query."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar

import psycopg
from django.db import connections, models
from psycopg.types.json import Jsonb

Parameters = Sequence[Any] | Mapping[str, Any] | None
Answer = TypeVar("Answer")


def query(sql: str, parameters: Parameters = None) -> list[Any]:
    database: Any = connections["default"]
    _send_held(database)
    return _execute(database, sql, parameters)


def write(sql: str, parameters: Sequence[Any], row: Hashable = None) -> None:
    """Within `gathering` it may wait for others. `row` names what it updates, which one statement can do only once."""
    database: Any = connections["default"]
    if (held := getattr(database, "held_writes", None)) is None:
        _execute(database, sql, parameters)
        return
    if row in held:
        _send_held(database)
    held[object() if row is None else row] = (sql, parameters)


@contextmanager
def gathering() -> Iterator[None]:
    """Inside a transaction: send writes as one statement, before any other statement and at the end."""
    database: Any = connections["default"]

    def after_those_held(execute: Callable[..., Any], *statement: Any) -> Any:
        _send_held(database)
        return execute(*statement)

    database.held_writes = {}
    try:
        with database.execute_wrapper(after_those_held):
            yield
        _send_held(database)
    finally:
        database.held_writes = None


def _send_held(database: Any) -> None:
    if held := getattr(database, "held_writes", None):
        writes = list(held.values())
        held.clear()
        earlier = ", ".join(f"write{number} AS ({sql})" for number, (sql, _) in enumerate(writes[:-1]))
        sql = f"WITH {earlier} {writes[-1][0]}" if earlier else writes[-1][0]
        _execute(database, sql, [value for _, parameters in writes for value in parameters])


def _execute(database: Any, sql: str, parameters: Parameters) -> list[Any]:
    database.validate_no_broken_transaction()
    if database.connection is None:
        database.ensure_connection()
    with database.wrap_database_errors:
        cursor = _cursor_of(database.connection).execute(sql, parameters, prepare=True)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


def _cursor_of(connection: Any) -> psycopg.Cursor:
    """Django's own cursors bind on the client, and so cannot be prepared."""
    if not hasattr(connection, "preparing_cursor"):
        connection.preparing_cursor = psycopg.Cursor(connection)
    return connection.preparing_cursor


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


def insert(row: models.Model) -> None:
    """Like `save`, for rows of plain values, and with no signals. The row gets its serial number at once."""
    columns, values = _stored(row, [name for name in _columns(type(row)) if row.__dict__[name] is not None])
    names, marks = ", ".join(columns), ", ".join(["%s"] * len(values))
    [(row.pk,)] = query(f"INSERT INTO {row._meta.db_table} ({names}) VALUES ({marks}) RETURNING id", values)
    row._state.adding, row._state.db = False, "default"


def update(row: models.Model, names: Sequence[str]) -> None:
    columns, values = _stored(row, names)
    table = row._meta.db_table
    write(f"UPDATE {table} SET {' = %s, '.join(columns)} = %s WHERE id = %s", [*values, row.pk], (table, row.pk))


def only_if_any(rows: Callable[[], models.QuerySet]) -> Callable[[Callable[..., Answer]], Callable[..., Answer | None]]:
    """Skips a periodic job while there are no such rows. They are asked for in the same words each time."""

    @cache
    def probe() -> str:
        database: Any = connections["default"]
        return database.ops.compose_sql(*rows().order_by().values("pk")[:1].query.sql_with_params())

    def guard(job: Callable[..., Answer]) -> Callable[..., Answer | None]:
        @wraps(job)
        def guarded(*arguments: Any) -> Answer | None:
            return job(*arguments) if query(probe()) else None

        return guarded

    return guard
