"""Krebs's own folders for sandboxes, which are not backed up, and the files that commands leave in them."""

import errno
import json
import os
import shutil
import socket
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from django.conf import settings

from tools.results import ToolError
from tools.sandbox.settings import Mount

MAX_REPORT_BYTES = 50 * 2**20


def own_folder(*names: str) -> Path:
    folder = Path(settings.KREBS_HOME, "tmp", "sandbox", *names)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


def job_folders(run_id: object) -> Path:
    return own_folder("jobs") / str(run_id)


def remove(folder: Path) -> None:
    """Commands leave read-only folders behind, and trees deeper than `shutil.rmtree` can go."""
    subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True)
    subprocess.run(["rm", "-rf", folder], capture_output=True)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=own_folder("commands"), ignore_cleanup_errors=True) as name:
        yield Path(name)


@contextmanager
def exchange(*, read_only: bool = False) -> Iterator[tuple[Path, Mount]]:
    """A folder through which a tool and its command pass files, at the same path for both."""
    with temporary_folder() as folder:
        yield folder, Mount(source=str(folder), target=str(folder), read_only=read_only)


def mask_for(hidden: Path) -> Path:
    """An empty regular file, executable if the hidden one is: git refuses a device, and notices a mode."""
    executable = hidden.stat().st_mode & 0o100
    mask = own_folder("masks") / ("program" if executable else "file")
    if not mask.exists():
        os.close(os.open(mask, os.O_RDONLY | os.O_CREAT, 0o555 if executable else 0o444))
    return mask


def save_json(path: Path, value: object) -> None:
    """Another process reads the old value or the new, and never a part."""
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(value))
    draft.replace(path)


def open_exactly(path: Path, flags: int = os.O_PATH) -> int:
    """Another command may have put a link in its place, or on the way to it, since the rules were applied."""
    descriptor = os.open(path, flags)
    if os.readlink(f"/proc/self/fd/{descriptor}") != str(path):  # noqa: PTH115 (several times quicker)
        os.close(descriptor)
        raise ToolError(f"{path} changed while the sandbox was starting, so nothing was run. Try again.")
    return descriptor


@contextmanager
def short_path(path: Path) -> Iterator[str]:
    """The whole path may be too long for a socket."""
    descriptor = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{path.name}"
    finally:
        os.close(descriptor)


def listen_in(folder: Path) -> socket.socket:
    """On a socket named `control`."""
    listener = socket.socket(socket.AF_UNIX)
    with short_path(folder / "control") as address:
        listener.bind(address)
    listener.listen(128)
    return listener


def is_listened_on(path: Path) -> bool:
    """Asked with a datagram socket, so that the listener notices nothing."""
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe, short_path(path) as address:
            probe.connect(address)
    except OSError as error:
        return error.errno not in (errno.ECONNREFUSED, errno.ENOENT)
    return True


@contextmanager
def inside(top: Path | int, path: str) -> Iterator[int]:
    """Opens a folder below `top`, which is a path or an open folder, and follows no link on the way."""
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    folder = os.open(".", flags, dir_fd=top) if isinstance(top, int) else os.open(top, flags)
    try:
        for name in filter(None, path.split("/")):
            folder, outer = os.open(name, flags, dir_fd=folder), folder
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def copy_file(name: str, folder: int, new_name: str, new_folder: int) -> None:
    """A plain file's bytes, time and rights. Anything else that has taken its place is passed over."""
    with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as source:
        if not stat.S_ISREG((status := os.fstat(source.fileno())).st_mode):
            return
        with os.fdopen(os.open(new_name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=new_folder), "wb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fchmod(copy.fileno(), status.st_mode & 0o777)
            os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))


def open_left_file(path: Path) -> BinaryIO | None:
    """None unless it is a plain file: a link that the command left would be followed outside the sandbox."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        return os.fdopen(descriptor, "rb")
    os.close(descriptor)
    return None


def read_report(path: Path) -> bytes | None:
    if (file := open_left_file(path)) is None:
        return None
    with file:
        report = file.read(MAX_REPORT_BYTES + 1)
    if len(report) > MAX_REPORT_BYTES:
        raise ToolError(f"The report is larger than {MAX_REPORT_BYTES // 2**20} MB. Work on less at a time.")
    return report
