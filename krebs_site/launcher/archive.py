"""Packs and unpacks folders that agents write to, without following a link out of them."""

import errno
import os
import shutil
import sqlite3
import stat
import tarfile
import tempfile
import time
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

from krebs_site.launcher import say

# Errors for an entry that was removed, or replaced by one of another type, after it was listed.
GONE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO)
READ_ATTEMPTS = 5
LOCK_SECONDS = 600
CHUNK = 1 << 20


def add_folder(
    archive: tarfile.TarFile,
    folder: Path,
    name: str,
    leave_out: set[Path],
    databases: Collection[Path] = (),
    scratch: Path | None = None,
) -> list[Path]:
    """Returns what this user may not read. Sockets and pipes are left out, and so is what vanishes meanwhile.

    `databases` are Krebs's own SQLite files, with a rollback journal. Copies of large files pass through `scratch`.
    """
    unreadable = []
    leave_out = leave_out | {Path(f"{path}-journal") for path in databases}

    def add(parent: Path, above: int | None) -> None:
        """Not os.fwalk, which fails when a folder gives way to a file as it enters."""
        flags = os.O_RDONLY | os.O_DIRECTORY
        opened = os.open(parent, flags) if above is None else os.open(parent.name, flags | os.O_NOFOLLOW, dir_fd=above)
        try:
            for path in sorted({parent / entry for entry in os.listdir(opened)} - leave_out):  # noqa: PTH208
                member = tarfile.TarInfo(f"{name}/{path.relative_to(folder)}")
                try:
                    if path in databases:
                        _add_database(archive, member, path, scratch)
                    else:
                        _add_entry(archive, member, path.name, opened, scratch)
                    if member.isdir():
                        add(path, opened)
                except PermissionError:
                    unreadable.append(path)
                except OSError as error:
                    _raise_unless_gone(error)
        finally:
            os.close(opened)

    add(folder, None)
    return unreadable


def _raise_unless_gone(error: OSError) -> None:
    if error.errno not in GONE:
        raise error


def _add_entry(
    archive: tarfile.TarFile, member: tarfile.TarInfo, entry: str, parent_fd: int, scratch: Path | None
) -> None:
    status = os.lstat(entry, dir_fd=parent_fd)
    member.mode, member.mtime = stat.S_IMODE(status.st_mode), status.st_mtime
    if stat.S_ISDIR(status.st_mode):
        os.close(os.open(entry, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent_fd))  # Can it be listed?
        member.type = tarfile.DIRTYPE
        archive.addfile(member)
    elif stat.S_ISLNK(status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(entry, dir_fd=parent_fd)
        archive.addfile(member)
    elif stat.S_ISREG(status.st_mode):
        # A tar file states the size before the content, so a file that may shrink is copied first.
        with (
            os.fdopen(os.open(entry, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent_fd), "rb", 0) as file,
            tempfile.SpooledTemporaryFile(16 * CHUNK, dir=str(scratch) if scratch else None) as copy,
        ):
            if not any(_copy_unchanged(file, copy) for _ in range(READ_ATTEMPTS)):
                say(f"{member.name!r} was being written, and is saved as far as it had got.")
            member.size = copy.tell()
            copy.seek(0)
            archive.addfile(member, copy)


def _copy_unchanged(file: IO[bytes], copy: IO[bytes]) -> bool:
    """False if the file changed meanwhile. It reads no more than was there at first, since a log may grow for ever."""
    before = os.fstat(file.fileno())
    file.seek(0)
    copy.seek(0)
    while chunk := file.read(min(CHUNK, before.st_size - copy.tell())):
        copy.write(chunk)
    if copy.tell() == before.st_size and os.fstat(file.fileno()).st_ctime_ns == before.st_ctime_ns:
        return True
    time.sleep(0.05)
    return False


def _add_database(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path, scratch: Path | None) -> None:
    """Copied under a reader's lock, since its bytes in the middle of a transaction are a damaged database."""
    with path.open("rb") as file, tempfile.TemporaryFile(dir=scratch) as copy:
        with closing(sqlite3.connect(path, timeout=LOCK_SECONDS)) as database:
            with suppress(sqlite3.DatabaseError):  # An already damaged one must not stop the backup.
                database.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
            shutil.copyfileobj(file, copy)
        member.mode, member.mtime, member.size = 0o600, os.fstat(file.fileno()).st_mtime, copy.tell()
        copy.seek(0)
        archive.addfile(member, copy)


def extract(archive: tarfile.TarFile, destination: Path) -> None:
    """A link may point anywhere, as in a virtual environment. Links are made last, so nothing is written through one.

    tarfile's own filters refuse such links or change modes, and Python has them only from 3.11.4.
    """
    links, folders = [], []
    for member in archive:
        name = Path(member.name)
        if name.is_absolute() or ".." in name.parts or not (member.isfile() or member.isdir() or member.issym()):
            raise tarfile.TarError(f"it may not hold {member.name!r}")
        path = destination / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if member.issym():
            links.append((path, member.linkname))
        elif member.isdir():
            path.mkdir(exist_ok=True)
            folders.append((path, member))
        else:
            archive.makefile(member, str(path))
            _set_mode_and_time(path, member)
    for path, target in links:
        path.symlink_to(target)
    for path, member in reversed(folders):
        _set_mode_and_time(path, member)


def _set_mode_and_time(path: Path, member: tarfile.TarInfo) -> None:
    os.utime(path, (member.mtime, member.mtime))
    path.chmod(member.mode & 0o777)
