"""Taking a call's edits out of a text file, and leaving those that somebody else made to other lines."""

import os
import subprocess
from collections.abc import Callable
from contextlib import ExitStack

from tools.backends import encryption
from tools.backends.diffs import MAX_COMPARED_BYTES
from tools.memory_file import memory_file
from tools.snapshots.records import Change, Entry, SnapshotError
from tools.snapshots.repositories import repository_of

MERGE_SECONDS = 10


def merged(change: Change, present: Entry | None, read: Callable[[Entry], bytes]) -> tuple[bytes, int | None] | None:
    """The content and the mode of the file without `change`. None if the edits cannot be told apart."""
    if change.uncertain or repository_of(change.path) or not (present and is_mergeable(present)):
        return None
    try:
        content, mode = read(present), present.mode
        for old, new in reversed(change.edits):
            if not (old and new and is_mergeable(old) and is_mergeable(new)):
                return None
            if (without := merge(content, base=read(new), other=read(old))) is None:
                return None
            content, mode = without, old.mode if mode == new.mode else mode
    except SnapshotError:
        return None
    return content, mode


def is_mergeable(entry: Entry) -> bool:
    return entry.kind == "file" and entry.saved and entry.size <= MAX_COMPARED_BYTES


def merge(ours: bytes, *, base: bytes, other: bytes) -> bytes | None:
    """None for edits that overlap or touch, for files that are not text, and where git is not installed."""
    if ours == base:
        return other
    if any(content.startswith(encryption.HEADER) for content in (ours, base, other)):
        return None
    with ExitStack() as stack:
        files = [memory_file(content) for content in (ours, base, other)]
        for file in files:
            stack.callback(os.close, file)
        try:
            return subprocess.run(
                ["git", "merge-file", "--stdout", *(f"/proc/self/fd/{file}" for file in files)],
                cwd="/",
                env={"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"},
                pass_fds=files,
                capture_output=True,
                timeout=MERGE_SECONDS,
                check=True,
            ).stdout
        except (OSError, subprocess.SubprocessError):
            return None
