"""The state of the runs that last went to rest here. One that comes back need not read its history again."""

import threading
from uuid import UUID

from agents.runtime.state import RunState

MOST_KEPT = 16

_lock = threading.Lock()
_kept: dict[tuple[UUID, int], RunState] = {}


def put(state: RunState) -> None:
    with _lock:
        _kept[state.run.id, state.run.fence] = state
        if len(_kept) > MOST_KEPT:
            del _kept[next(iter(_kept))]


def take(run_id: UUID, fence: int) -> RunState | None:
    """Every claim raises the fence, so the one before the present claim shows that nobody held the run in between."""
    with _lock:
        return _kept.pop((run_id, fence), None)
