"""Folders that agents write to, into a tar file and out again, without following a link out of them."""

import os
import stat
import tarfile
from pathlib import Path


def add_folder(archive: tarfile.TarFile, folder: Path, name: str, leave_out: set[Path]) -> list[Path]:
    """Returns what this user may not read. Sockets and pipes are left out, and so is what vanishes meanwhile."""
    unreadable = []
    for parent, folders, files, parent_fd in os.fwalk(folder, onerror=_raise_unless_gone):
        folders[:] = [each for each in folders if Path(parent, each) not in leave_out]
        for entry in sorted(folders + files):
            path = Path(parent, entry)
            if path in leave_out:
                continue
            try:
                _add_entry(archive, entry, parent_fd, f"{name}/{path.relative_to(folder)}")
            except (FileNotFoundError, PermissionError) as error:
                if entry in folders:
                    folders.remove(entry)
                if isinstance(error, PermissionError):
                    unreadable.append(path)
    return unreadable


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _add_entry(archive: tarfile.TarFile, entry: str, parent_fd: int, name: str) -> None:
    status = os.lstat(entry, dir_fd=parent_fd)
    member = tarfile.TarInfo(name)
    member.mode, member.mtime = stat.S_IMODE(status.st_mode), status.st_mtime
    if stat.S_ISDIR(status.st_mode):
        os.close(os.open(entry, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent_fd))  # Can it be listed?
        member.type = tarfile.DIRTYPE
        archive.addfile(member)
    elif stat.S_ISLNK(status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(entry, dir_fd=parent_fd)
        archive.addfile(member)
    elif stat.S_ISREG(status.st_mode):
        with os.fdopen(os.open(entry, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent_fd), "rb") as file:
            member.size = os.fstat(file.fileno()).st_size
            archive.addfile(member, file)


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
