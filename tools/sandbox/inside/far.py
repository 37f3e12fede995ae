"""The far end of a sandbox that the worker reaches only by a stream, which is this program's input and output.

It hands the worker's order to `init.py`, and passes on what comes back. Where the worker's files are out of reach, it
also keeps a copy of them under TREE, and says what the command changed there.
"""

from __future__ import annotations

import base64
import ctypes
import hashlib
import itertools
import json
import marshal
import os
import shutil
import socket
import stat
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from stream import LONGEST_LIST, PIECE, Messages, Tunnels, fingerprint

TREE, DIGESTS = "/.krebs/tree", Path("/.krebs/digests")
PR_SET_DUMPABLE, PR_SET_SECUREBITS, PR_SET_NO_NEW_PRIVS, PR_CAP_AMBIENT = 4, 28, 38, 47
NO_ROOT_FOR_GOOD, CLEAR_ALL, CLONE_NEWNS, CLOSE_ON_EXEC = 3, 4, 0x20000, 1
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 1, 32, 4096, 16384, 1 << 18
libc = ctypes.CDLL(None, use_errno=True)
# By path: the kind (d, f or l), the mode, the time, the size, and a file's digest or a link's target.
Listing = dict[str, list]


@cache
def user() -> int:
    """The template's own. In a user namespace with no ids but root's, it is a root without powers."""
    return 1000 if int(Path("/proc/self/uid_map").read_text().split()[2]) > 1000 else 0


def scan() -> Listing:
    known = marshal.loads(DIGESTS.read_bytes()) if DIGESTS.exists() else {}
    listing: Listing = {}
    digests, pending = {}, [TREE]
    Path(TREE).mkdir(exist_ok=True)
    while pending:
        for entry in os.scandir(pending.pop()):
            path, status = entry.path[len(TREE) :], entry.stat(follow_symlinks=False)
            if stat.S_ISDIR(status.st_mode):
                listing[path] = ["d", status.st_mode & 0o1777, 0, 0, ""]
                pending.append(entry.path)
            elif stat.S_ISLNK(status.st_mode):
                listing[path] = ["l", 0, 0, 0, os.readlink(entry.path)]  # noqa: PTH115 (a Path would tidy it)
            elif stat.S_ISREG(status.st_mode):
                stamp = status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size
                digests[stamp] = known.get(stamp) or digest_of(path)
                listing[path] = ["f", status.st_mode & 0o1777, status.st_mtime_ns, status.st_size, digests[stamp]]
    DIGESTS.write_bytes(marshal.dumps(digests))
    return listing


def pieces_of(path: str) -> Iterator[bytes]:
    with Path(TREE + path).open("rb") as file:
        yield from iter(lambda: file.read(PIECE), b"")


def digest_of(path: str) -> str:
    digest = hashlib.sha256()
    for piece in pieces_of(path):
        digest.update(piece)
    return digest.hexdigest()


def put(messages: Messages, edits: dict[str, list | None]) -> None:
    """The contents follow, one after another. A file whose size is None keeps its content."""
    unread = memoryview(b"")
    for path, entry in sorted(edits.items()):
        place, is_folder = Path(TREE + path), False
        with suppress(FileNotFoundError, NotADirectoryError):
            is_folder = stat.S_ISDIR(place.lstat().st_mode)
        if not (entry and (entry[3] is None or (is_folder and entry[0] == "d"))):
            with suppress(FileNotFoundError, NotADirectoryError):
                shutil.rmtree(place) if is_folder else place.unlink()
        if not entry:
            continue
        kind, mode, modified, left, target = entry
        if kind == "l":
            place.symlink_to(target)
            os.lchown(place, user(), user())
            continue
        if kind == "d":
            place.mkdir(exist_ok=True)
        else:
            with place.open("ab") as file:
                while left:
                    unread = unread or memoryview(messages.expect("data"))
                    written = file.write(unread[:left])
                    unread, left = unread[written:], left - written
            os.utime(place, ns=(modified, modified))
        os.chown(place, user(), user())
        place.chmod(mode)


def send_changes(messages: Messages, before: Listing) -> None:
    after = scan()
    changes = {path: after.get(path) for path in sorted({*before, *after}) if before.get(path) != after.get(path)}
    messages.send_json("changes", changes)
    files = (path for path, entry in changes.items() if entry and entry[0] == "f")
    messages.send_contents(piece for path in files for piece in pieces_of(path))


def mount(source: str, target: str, flags: int, kind: bytes | None = None) -> None:
    if libc.mount(os.fsencode(source), os.fsencode(target), kind, flags, None):
        raise OSError(f"{target} could not be mounted: {os.strerror(ctypes.get_errno())}")


def enter(mounts: list[tuple[str, bool]]) -> None:
    """Shows the copies at their own paths. What starts afterwards can change nothing else, this program included."""
    if libc.unshare(CLONE_NEWNS):
        raise OSError(f"There are no mount namespaces: {os.strerror(ctypes.get_errno())}")
    mount("none", "/", MS_REC | MS_PRIVATE)
    mount("tmpfs", "/tmp", 0, b"tmpfs")
    for target, is_writable in mounts:
        if not os.path.lexists(target):
            Path(target).parent.mkdir(parents=True, exist_ok=True)
            Path(target).mkdir() if Path(TREE + target).is_dir() else Path(target).touch()
        for above in Path(target).parents:
            if above.stat().st_uid != user() and not above.stat().st_mode & stat.S_IXOTH:
                above.chmod(above.stat().st_mode | stat.S_IXOTH)
        mount(TREE + target, target, MS_BIND)
        if not is_writable:
            make_read_only(target)
    mount("tmpfs", TREE, MS_RDONLY, b"tmpfs")
    make_read_only("/")
    for option, value in (PR_SET_SECUREBITS, NO_ROOT_FOR_GOOD), (PR_CAP_AMBIENT, CLEAR_ALL), (PR_SET_NO_NEW_PRIVS, 1):
        if libc.prctl(option, value, 0, 0, 0):
            raise OSError("Root's powers could not be given up.")


def make_read_only(target: str) -> None:
    kept = os.statvfs(target).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
    mount("none", target, MS_BIND | MS_REMOUNT | MS_RDONLY | kept)


def memory_file(content: bytes) -> int:
    # An image with conda's Python has no `os.memfd_create`.
    with open(descriptor := libc.memfd_create(b"krebs", CLOSE_ON_EXEC), "wb", closefd=False) as file:
        file.write(content)
        file.seek(0)
    return descriptor


def run(messages: Messages, tunnels: Tunnels, job: dict) -> None:
    """In a thread of its own, which alone enters the mounts."""
    options: dict[str, Any] = {"stdout": 2, "cwd": "/"}
    if "mounts" in job:
        enter(job["mounts"])
        options |= {"user": user(), "group": user(), "extra_groups": []} if user() else {}
    control, theirs = socket.socketpair()
    is_first = os.getpid() == 1
    with theirs:
        init = [sys.executable, "-E", "-S", "-B", "-X", "utf8", job["init"]]
        subprocess.Popen(init, stdin=theirs.fileno(), env=os.environ | ({"SECOND": ""} if is_first else {}), **options)
    if is_first:
        threading.Thread(target=bury_orphans, daemon=True).start()
    order = job["order"] | {"proxy": job["order"]["proxy"] and tuple(job["order"]["proxy"])}
    output, writing = os.pipe()
    given = [memory_file(marshal.dumps(order)), memory_file(base64.b64decode(job["stdin"])), writing]
    if "user" in options:
        os.fchown(writing, user(), user())  # Or it could not open /dev/stdout.
    socket.send_fds(control, [b"\n"], given)
    os.close(writing)

    def pass_output() -> None:
        while data := os.read(output, 1 << 16):
            messages.send("output", data)

    def accept(listener: socket.socket) -> None:
        for number in itertools.count():
            tunnels.add(str(number), listener.accept()[0])

    (passing := threading.Thread(target=pass_output, daemon=True)).start()
    report, descriptors, _, _ = socket.recv_fds(control, 256, 2)
    if descriptors:
        threading.Thread(target=accept, args=[socket.socket(fileno=descriptors[0])], daemon=True).start()
        report = control.recv(256)
    if not report:
        raise OSError("Its first process was killed.")
    passing.join()
    messages.send("report", report)


def bury_orphans() -> None:
    with suppress(ChildProcessError):
        while True:
            os.wait()


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def fail(failure: threading.ExceptHookArgs) -> None:
    print(failure.exc_value, file=sys.stderr, flush=True)
    os._exit(1)


def main() -> None:
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    threading.excepthook = fail
    messages = Messages(lambda: os.read(0, 1 << 20), write)
    tunnels, listing = Tunnels(messages), Listing()
    messages.send("ready")
    with suppress(EOFError):
        while True:
            kind, data = messages.receive(LONGEST_LIST)
            if kind == "compare":
                listing = scan()
                messages.send_json("listing", None if fingerprint(listing) == data else listing)
            elif kind == "put":
                put(messages, json.loads(data))
                listing = scan()
                messages.send("ready")
            elif kind == "run":
                threading.Thread(target=run, args=(messages, tunnels, json.loads(data)), daemon=True).start()
            elif kind == "take":
                return send_changes(messages, listing)
            else:
                tunnels.deliver(kind, data)
    return None


if __name__ == "__main__":
    main()
    os._exit(0)
