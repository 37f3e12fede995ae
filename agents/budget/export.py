"""The ledger as CSV."""

import csv
import io
from collections.abc import AsyncIterator, Iterable

from asgiref.sync import sync_to_async
from django.db import connection
from django.http import StreamingHttpResponse

from agents.budget.money import plain
from agents.budget.reports import Entries
from agents.models import LedgerEntry
from tools.sql.results import inert

BATCH = 2000
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
COLUMNS = (
    *("id", "time", "kind", "from", "to", "amount_usd", "agent", "pool", "run", "child_run", "model"),
    *("reserved_usd", "basis", *TOKENS, "actor", "note"),
)


def csv_download(entries: Entries) -> StreamingHttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="ledger.csv"'}
    return StreamingHttpResponse(pieces(entries), content_type="text/csv; charset=utf-8", headers=headers)


async def pieces(entries: Entries) -> AsyncIterator[str]:
    """Oldest first, a batch at a time. Without the byte order mark, Excel garbles names."""
    yield "\ufeff" + lines([COLUMNS])
    last_id = 0
    while batch := await sync_to_async(batch_after)(entries, last_id):
        last_id = batch[-1].id
        yield await sync_to_async(lines)(map(row_of, batch))


def batch_after(entries: Entries, last_id: int) -> list[LedgerEntry]:
    # Joined, an agent's instructions would be read again with every row.
    batch = list(entries.filter(id__gt=last_id).prefetch_related("agent", "pool").order_by("id")[:BATCH])
    # A slow download must not keep a connection from the pool.
    connection.close()
    return batch


def row_of(entry: LedgerEntry) -> list[object]:
    return [
        *(entry.id, entry.created_at.isoformat(timespec="seconds"), entry.kind, entry.source, entry.target),
        *(plain(entry.amount), entry.agent, entry.pool, entry.run_id, entry.child_id, entry.model),
        *(None if entry.reserved is None else plain(entry.reserved), entry.basis),
        *(getattr(entry, name) for name in TOKENS),
        *(entry.actor, entry.note),
    ]


def lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    # All is quoted, or a spreadsheet that splits at semicolons would find a formula in the middle of a note.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerows(["" if cell is None else inert(str(cell)) for cell in row] for row in rows)
    return text.getvalue()
