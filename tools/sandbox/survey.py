"""The folders of a workspace and the names in them. Only a folder that has changed is listed again."""

import os
import re
import stat
import threading
import time
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass, field

WORKSPACES_KEPT = 32
SECOND = 10**9
CLOCK_TICK = SECOND // 50


@dataclass
class Folder:
    inode: int
    # While this is unchanged, so is the listing. 0 if the folder may have changed twice in one clock tick.
    changed: int = 0
    # Between slashes, which no name holds. One string takes a tenth of the memory of a set.
    joined: str = "/"
    subfolders: tuple[str, ...] = ()
    sockets: tuple[str, ...] = ()
    closed: bool = False
    # An overlay cannot copy up what is foreign: see `is_foreign`.
    foreign: bool = False
    foreign_files: bool = False
    # Whether a command may write to the folder or to a file in it.
    writable: bool = False
    _matches: dict[str, list[str]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return self.joined.split("/")[1:-1]

    def holds(self, name: str) -> bool:
        return f"/{name}/" in self.joined

    def matching(self, pattern: re.Pattern[str]) -> list[str]:
        if (found := self._matches.get(pattern.pattern)) is None:
            found = self._matches[pattern.pattern] = list(filter(pattern.fullmatch, self.names))
        return found


# By path with a slash at its end, and "" for the root. A folder comes before those in it.
Survey = dict[str, Folder]
_surveys: OrderedDict[str, Survey] = OrderedDict()
_guard = threading.Lock()


def last_survey(root: str) -> Survey:
    return _surveys.get(root, {})


def survey(root: str, skipped: Collection[str] = ()) -> Survey:
    """`skipped` are absolute paths that are not entered. Neither is a link."""
    known, found = last_survey(root), Survey()
    left_out = {f"{path}/".removeprefix(f"{root}/") for path in skipped}
    pending = [""]
    while pending:
        path = pending.pop()
        try:
            status = os.lstat(f"{root}/{path}"[:-1] or "/")
            folder = known.get(path)
            if not folder or folder.changed != status.st_ctime_ns or folder.inode != status.st_ino:
                if not stat.S_ISDIR(status.st_mode):
                    continue
                folder = _listed(root, path, status, left_out)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            folder = Folder(0, closed=True)
        found[path] = folder
        pending += folder.subfolders
    with _guard:
        _surveys[root] = found
        _surveys.move_to_end(root)
        if len(_surveys) > WORKSPACES_KEPT:
            _surveys.popitem(last=False)
    return found


def _listed(root: str, path: str, status: os.stat_result, left_out: set[str]) -> Folder:
    now, place = time.time_ns(), f"{root}/{path}"
    folder = Folder(status.st_ino, foreign=is_foreign(status), writable=bool(rights(place, status) & os.W_OK))
    with os.scandir(place) as listing:
        entries = list(listing)
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            try:
                its = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            if stat.S_ISSOCK(its.st_mode):
                folder.sockets += (entry.name,)
            folder.foreign_files = folder.foreign_files or is_foreign(its)
            folder.writable = folder.writable or (stat.S_ISREG(its.st_mode) and bool(rights(entry.path, its) & os.W_OK))
    below = (f"{path}{entry.name}/" for entry in entries if entry.is_dir(follow_symlinks=False))
    folder.subfolders = tuple(each for each in below if each not in left_out)
    folder.joined = "/".join(["", *(entry.name for entry in entries), ""])
    tick = CLOCK_TICK if status.st_ctime_ns % SECOND else 2 * SECOND + CLOCK_TICK
    folder.changed = status.st_ctime_ns if status.st_ctime_ns < now - tick else 0
    return folder


def changed_since(status: os.stat_result, began: int) -> bool:
    """No program can set a ctime. Some file systems keep whole seconds only."""
    return status.st_ctime_ns >= (began if status.st_ctime_ns % SECOND else began - began % SECOND)


def is_foreign(status: os.stat_result) -> bool:
    """Its owner or group has no number in a sandbox, which knows only the server's own."""
    return status.st_uid != os.geteuid() or status.st_gid != os.getegid()


def rights(path: str, status: os.stat_result) -> int:
    """What a command may do with an entry, as the three bits of a mode. It has none of root's powers."""
    if status.st_uid == os.geteuid():
        return status.st_mode >> 6 & 7
    if os.geteuid():
        return sum(right for right in (os.R_OK, os.W_OK, os.X_OK) if os.access(path, right))
    return status.st_mode >> (3 if status.st_gid in (os.getegid(), *os.getgroups()) else 0) & 7
