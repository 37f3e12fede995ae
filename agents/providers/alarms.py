"""Deadlines that one thread keeps for all requests. A timer for each would start a thread at every step."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache


class Alarms:
    def __init__(self) -> None:
        self.pending: dict[Callable[[], None], float] = {}
        self.changed = threading.Condition()
        self.wakes_at = math.inf
        threading.Thread(target=self.keep_time, name="alarms", daemon=True).start()

    @contextmanager
    def at(self, deadline: float, ring: Callable[[], None]) -> Iterator[None]:
        """`ring` must be quick, and must not raise."""
        with self.changed:
            self.pending[ring] = deadline
            if deadline < self.wakes_at:
                self.changed.notify()
        try:
            yield
        finally:
            with self.changed:
                self.pending.pop(ring, None)

    def keep_time(self) -> None:
        with self.changed:
            while True:
                for ring in [ring for ring, deadline in self.pending.items() if deadline <= time.monotonic()]:
                    del self.pending[ring]
                    ring()
                self.wakes_at = min(self.pending.values(), default=math.inf)
                self.changed.wait(min(self.wakes_at - time.monotonic(), threading.TIMEOUT_MAX))


alarms = cache(Alarms)
