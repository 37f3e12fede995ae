"""The scheduler's threads that keep memories indexed and learn from finished runs."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import close_old_connections

from agents.announcements import announce_change
from agents.learning.digest import Digests
from memory.statements import query
from memory.upkeep import Scans, Vectors
from memory.watcher import Watcher

POLL_SECONDS = 0.5
ANNOUNCE_SECONDS = 1.5
PAUSE_AFTER_ERROR_SECONDS = 3
# A download or the building of an index cannot be interrupted, and is safe to abandon.
STOP_SECONDS = 1
PROGRESS = """
    SELECT bool_or(syncs_done < syncs_requested OR awaits_embedding AND embedder_problem = ''),
           sum(syncs_done), sum(term_count)
    FROM memory_memory
"""

logger = logging.getLogger(__name__)

Step = Callable[[], bool | None]


class Progress:
    """Tells open pages to look again, while any memory is indexed and once more when that ends."""

    def __init__(self) -> None:
        self.seen: list[int] = []
        self.due = 0.0

    def step(self) -> None:
        if time.monotonic() < self.due:
            return
        [(busy, *now)] = query(PROGRESS)
        if busy or now != self.seen:
            announce_change("memories")
        self.seen, self.due = now, time.monotonic() + ANNOUNCE_SECONDS


def serve(stop: threading.Event) -> None:
    """Each job has a thread, so that a slow model holds up neither keywords nor learning."""
    changed = threading.Event()
    watcher = Watcher(changed)
    jobs: dict[str, tuple[Step, threading.Event]] = {
        "scan": (Scans(changed).step, stop),
        "embed": (Vectors().step, changed),
        "digest": (Digests().step, stop),
        "progress": (Progress().step, stop),
    }
    threads = [
        threading.Thread(target=repeat, args=(step, stop, wake), name=f"memory-{name}", daemon=True)
        for name, (step, wake) in jobs.items()
    ]
    for thread in threads:
        thread.start()
    repeat(watcher.follow_folders, stop, stop)
    changed.set()
    watcher.close()
    for thread in threads:
        thread.join(STOP_SECONDS)


def repeat(step: Step, stop: threading.Event, wake: threading.Event) -> None:
    """Take the next step at once if the last had more to do, and otherwise when woken or after a short while."""
    while not stop.is_set():
        try:
            pause = 0 if step() else POLL_SECONDS
        except Exception:
            logger.exception("A background job on memories failed, and will be tried again.")
            pause = PAUSE_AFTER_ERROR_SECONDS
        close_old_connections()
        if wake.wait(pause) and wake is not stop:
            wake.clear()
