import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[IO[str]]:
    """Hold a `flock`. The kernel frees it when its holder dies, so it is never stale."""
    with path.open("a") as file:
        fcntl.flock(file, mode)
        yield file
