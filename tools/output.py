"""Long output: the model reads its head and tail, and the whole is kept where no sandbox can reach it."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TextIO
from uuid import UUID, uuid4

from django.conf import settings

from tools.results import ToolError

# In characters.
SHOWN_WHOLE = 30_000
SHOWN_AT_EACH_END = 12_000
KEPT_PER_OUTPUT = 50_000_000
KEPT_BYTES_PER_SESSION = 200_000_000


class Capture:
    """Takes text of any length in bounded memory."""

    def __init__(self, session_id: UUID) -> None:
        self.length = 0
        self._path = _folder(session_id) / uuid4().hex[:12]
        self._file: TextIO | None = None
        self._head = ""
        self._tail = ""

    def add(self, text: str) -> None:
        if not self._file and self.length + len(text) > SHOWN_WHOLE:
            _make_room(self._path.parent)
            self._file = self._path.open("w", encoding="utf-8", errors="replace", newline="")
            self._file.write(self._head)
        if self._file:
            self._file.write(text[: max(0, KEPT_PER_OUTPUT - self.length)])
        self._head += text[: SHOWN_WHOLE - len(self._head)]
        self._tail = (self._tail + text[-SHOWN_AT_EACH_END:])[-SHOWN_AT_EACH_END:]
        self.length += len(text)

    def finish(self) -> str:
        if not self._file:
            return self._head
        self._file.close()
        kept = f" Only the first {KEPT_PER_OUTPUT:,} were kept." if self.length > KEPT_PER_OUTPUT else ""
        return (
            f"{self._head[:SHOWN_AT_EACH_END]}\n\n"
            f"[{self.length - 2 * SHOWN_AT_EACH_END:,} of {self.length:,} characters are left out here.{kept} "
            f'To read them, call output_read with output="{self._path.name}" and offset={SHOWN_AT_EACH_END}.]\n\n'
            f"{self._tail}"
        )


def cap(session_id: UUID, text: str) -> str:
    capture = Capture(session_id)
    capture.add(text)
    return capture.finish()


def read_kept(session_id: UUID, name: str) -> str:
    if re.fullmatch("[0-9a-f]{12}", name):
        with suppress(FileNotFoundError):
            return (_folder(session_id) / name).read_bytes().decode()
    raise ToolError(f"This session keeps no output named {name!r}. Check the name, or produce the output again.")


def forget(session_id: UUID) -> None:
    shutil.rmtree(_folder(session_id), ignore_errors=True)


def _folder(session_id: UUID) -> Path:
    return settings.KREBS_HOME / "output" / str(session_id)


def _make_room(folder: Path) -> None:
    """Drop the oldest outputs that are past the session's share."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    total = 0
    with suppress(FileNotFoundError):  # Another call is making room too.
        for path in sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime_ns, reverse=True):
            total += path.stat().st_size
            if total > KEPT_BYTES_PER_SESSION:
                path.unlink()
