"""Prepared SQL for what runs at every step or every tick. There, the ORM's compiler costs more than the query.

Inside `batch`, writes wait and are sent as one statement. So do reads whose answer is as good as known: `expect` hands
the guess back at once, and the database checks it along with the writes.
"""

import itertools
import re
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, wraps
from typing import Any, TypeVar

import psycopg
from django.db import connections, models, transaction
from psycopg.pq import TransactionStatus

Answer = TypeVar("Answer")


class WrongGuess(Exception):
    """Nothing of the batch was written. Do it again, beginning with a read."""


class Batch:
    def __init__(self) -> None:
        self.database: Any = connections["default"]
        # In order, and by the row that each changes, where that was named.
        self.held: dict[Hashable, tuple[str, Sequence[Any]]] = {}

    @property
    def begun(self) -> bool:
        """psycopg sends BEGIN with a transaction's first statement, and not before."""
        return self.database.connection.pgconn.transaction_status != TransactionStatus.IDLE

    def send(self) -> None:
        if self.held:
            statements, parameters = zip(*self.held.values(), strict=True)
            self.held.clear()
            _execute(self.database, _joined(statements), [*itertools.chain(*parameters)])

    def before_another(self, execute: Callable[..., Any], *statement: Any) -> Any:
        self.send()
        return execute(*statement)

    @contextmanager
    def without_beginning(self) -> Iterator[None]:
        """While nothing has begun, a statement commits by itself."""
        if not self.begun:
            self.database.connection.autocommit = True
        try:
            yield
        finally:
            if not self.begun:
                self.database.connection.autocommit = False


class _Current(threading.local):
    batch: Batch | None = None


current = _Current()


@contextmanager
def batch() -> Iterator[None]:
    """A transaction. If it makes no other statement, it takes one round trip and holds no lock between two."""
    with transaction.atomic():
        current.batch = gathered = Batch()
        try:
            with gathered.database.execute_wrapper(gathered.before_another):
                yield
            with gathered.without_beginning():
                gathered.send()
        finally:
            current.batch = None


def query(sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
    if current.batch:
        current.batch.send()
    return _execute(connections["default"], sql, parameters)


def query_aside(sql: str, parameters: Sequence[Any]) -> list[Any]:
    """For a query that has nothing to do with the batch under way, and need not begin its transaction."""
    if not current.batch:
        return query(sql, parameters)
    with current.batch.without_beginning():
        return _execute(current.batch.database, sql, parameters)


def write(sql: str, parameters: Sequence[Any], row: Hashable = None) -> None:
    """`row` names what it changes. A statement does not see its own writes, so the next to name it starts another."""
    if not (gathered := current.batch):
        query(sql, parameters)
        return
    if row in gathered.held:
        gathered.send()
    gathered.held[object() if row is None else row] = (sql, parameters)


def expect(sql: str, parameters: Sequence[Any], guess: tuple[Any, ...] | None, row: Hashable = None) -> Any:
    """The one row of a query, or None. A batch that has sent nothing yet goes by the guess, which holds no null."""
    gathered = current.batch
    if guess is None or not gathered or gathered.begun or row in gathered.held:
        return next(iter(query(sql, parameters)), None)
    gathered.held[object()] = (f"insist(ROW({marks_for(guess)}) = ({sql}))", [*guess, *parameters])
    return guess


def marks_for(values: Sequence[Any]) -> str:
    return ", ".join(["%s"] * len(values))


@lru_cache(maxsize=256)
def _joined(statements: tuple[str, ...]) -> str:
    """Each part is a column, since PostgreSQL works those out in order, and locks must be taken in order."""
    numbers = itertools.count(1)
    writes: list[str] = []
    columns = []
    for sql in (_numbered(each, numbers) for each in statements):
        if sql.startswith("insist("):
            columns.append(sql)
        else:
            columns.append(f"(SELECT count(*) FROM write{len(writes)})")
            writes.append(f"write{len(writes)} AS ({sql} RETURNING 1)")
    return f"{'WITH' if writes else ''} {', '.join(writes)} SELECT {', '.join(columns)}"


def _numbered(sql: str, numbers: Iterator[int]) -> str:
    return re.sub("%s", lambda _: f"${next(numbers)}", sql)


@lru_cache(maxsize=512)
def _as_sent(sql: str) -> bytes:
    """psycopg would do this anew each time for a statement as long as a batch."""
    return _numbered(sql, itertools.count(1)).encode()


def _execute(database: Any, sql: str, parameters: Sequence[Any]) -> list[Any]:
    database.validate_no_broken_transaction()
    if database.connection is None:
        database.ensure_connection()
    with database.wrap_database_errors:
        try:
            cursor = _cursor_of(database.connection).execute(_as_sent(sql), parameters, prepare=True)
        except psycopg.errors.SerializationFailure:
            raise WrongGuess from None
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


def _cursor_of(connection: Any) -> psycopg.RawCursor:
    """Django's own cursors bind on the client, and so cannot be prepared."""
    if not hasattr(connection, "preparing_cursor"):
        connection.preparing_cursor = psycopg.RawCursor(connection)
    return connection.preparing_cursor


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
