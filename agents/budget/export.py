"""The ledger as it is exported."""

from typing import Any

from agents.budget.money import plain
from agents.exports import Export
from agents.models import LedgerEntry

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
COLUMNS = (
    *("id", "time", "kind", "from", "to", "amount_usd", "agent", "pool", "run", "child_run", "model"),
    *("reserved_usd", "basis", *TOKENS, "actor", "note"),
)


def facts_of(entry: LedgerEntry) -> dict[str, Any]:
    renamed = {
        "time": entry.created_at.isoformat(timespec="seconds"),
        "from": entry.source,
        "to": entry.target,
        "amount_usd": plain(entry.amount),
        "run": entry.run_id,
        "child_run": entry.child_id,
        "reserved_usd": None if entry.reserved is None else plain(entry.reserved),
    }
    return {name: renamed[name] if name in renamed else getattr(entry, name) for name in COLUMNS}


LEDGER = Export("ledger", COLUMNS, facts_of)
