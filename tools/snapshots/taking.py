"""Taking a snapshot."""

import json
import time

from tools.context import ToolContext
from tools.snapshots.records import LeftOut, Snapshot
from tools.snapshots.retention import keep_within_size
from tools.snapshots.scan import Scan
from tools.snapshots.sources import sources_of
from tools.snapshots.store import opened

NAMED_IN_A_SNAPSHOT = 100


def take(context: ToolContext) -> Snapshot:
    number, left_out = record(context)
    return Snapshot(context.workspace_id, number, tuple(left_out[:NAMED_IN_A_SNAPSHOT]), len(left_out))


def uncovered(context: ToolContext) -> list[LeftOut]:
    """All that a snapshot would leave out. It takes one to find out, which makes the next one cheap."""
    return record(context)[1]


def record(context: ToolContext) -> tuple[int, list[LeftOut]]:
    left_out = [
        LeftOut(mount.target, "a writable mount outside the workspace")
        for mount in context.sandbox.mounts
        if not mount.read_only
    ]
    unscanned = []
    with opened(context.workspace_id, writing=True) as store:
        (number,) = store.execute(
            "INSERT INTO snapshots VALUES (NULL, ?, '[]') RETURNING number", (time.time(),)
        ).fetchone()
        for source in sources_of(context).values():
            scan = Scan(store, number, source)
            scan.run()
            left_out += scan.left_out
            unscanned += [(source.name, folder) for folder in scan.unscanned]
        store.execute("UPDATE snapshots SET unscanned = ? WHERE number = ?", (json.dumps(unscanned), number))
        keep_within_size(store)
    return number, left_out
