"""Folders that agents write to, into a tar file and out again, without following a link out of them."""

import os
import stat
import tarfile
from contextlib import suppress
from pathlib import Path


def add_folder(archive: tarfile.TarFile, folder: Path, name: str, leave_out: set[Path]) -> None:
    """Sockets and pipes are left out, and so is what vanishes meanwhile."""
    for parent, folders, files, parent_fd in os.fwalk(folder, onerror=_raise_unless_gone):
        folders[:] = [each for each in folders if Path(parent, each) not in leave_out]
        for entry in sorted(folders + files):
            path = Path(parent, entry)
            if path not in leave_out:
                with suppress(FileNotFoundError):
                    _add_entry(archive, entry, parent_fd, f"{name}/{path.relative_to(folder)}")


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _add_entry(archive: tarfile.TarFile, entry: str, parent_fd: int, name: str) -> None:
    status = os.lstat(entry, dir_fd=parent_fd)
    member = tarfile.TarInfo(name)
    member.mode, member.mtime = stat.S_IMODE(status.st_mode), status.st_mtime
    if stat.S_ISDIR(status.st_mode):
        member.type = tarfile.DIRTYPE
        archive.addfile(member)
    elif stat.S_ISLNK(status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(entry, dir_fd=parent_fd)
        archive.addfile(member)
    elif stat.S_ISREG(status.st_mode):
        with open(os.open(entry, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent_fd), "rb") as file:
            member.size = os.fstat(file.fileno()).st_size
            archive.addfile(member, file)


def staying_inside(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo:
    """An extraction filter. A link may point anywhere, as in a virtual environment, but nothing is written through it."""
    checked = (tarfile.tar_filter if member.issym() else tarfile.data_filter)(member, destination)
    nobody: dict = dict.fromkeys(("uid", "gid", "uname", "gname"))
    return checked.replace(mode=member.mode & 0o777, deep=False, **nobody)
