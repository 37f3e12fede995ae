"""Finds the skills under a folder. Each scan looks again, and reads only the files that have changed."""

import errno
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from agents.skills.skill import Location, Place, Problem, Skill, make_skill
from agents.skills.skill_file import Unreadable, parse
from memory.storable import storable_text
from tools.backends.paths import join
from tools.backends.protocol import MEGABYTE, FileInfo

MAX_FOLDERS = 5_000
# Collections group their skills in folders.
MAX_DEPTH = 4
MAX_SKILL_FILE_BYTES = MEGABYTE
SKIPPED = (".", "__", "node_modules")
ARCHIVES = (".zip", ".skill")
# What editors and browsers make of the name.
MISNAMED = re.compile(r"skill( ?\(\d+\)\.md|(\.md)?\.(md|txt|markdown))", re.IGNORECASE)
IS_A_LINK = "is a link, which is not followed here. Put the real thing in its place."


@dataclass
class Found:
    skills: list[Skill] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def scan(top: Location, may_read: Callable[[str], bool] = lambda path: True) -> Found:
    """`may_read` is asked about each folder and SKILL.md, by its path from `top.root`."""
    found, named = Found(), dict[str, Skill]()
    pending = deque([(top, "", 0)])
    for _ in range(MAX_FOLDERS):
        if not pending:
            return found
        location, name, depth = pending.popleft()
        try:
            entries = _entries(location) if may_read(location.under) else []
            if depth == 0:
                found.problems += _strays(location, entries, may_read)
            elif file := next((entry for entry in entries if entry.path.lower() == "skill.md"), None):
                if may_read(join(location.under, file.path)):
                    found.skills.append(_claim(named, _load(location, name, file, len(entries) > 1)))
                continue
            elif misnamed := next(filter(MISNAMED.fullmatch, (entry.path for entry in entries)), None):
                raise Unreadable(f"The folder has {misnamed} but no SKILL.md. Rename the file.")
            below = [(child, entry.path, depth + 1) for entry in entries if (child := _folder(location, entry))]
            if depth == 1 and entries and not below:
                raise Unreadable("The folder has no SKILL.md.")
            pending.extend(below if depth < MAX_DEPTH else ())
        except Unreadable as error:
            found.problems.append(Problem(top.place, location.folder, str(error)))
    if pending:
        reason = f"Only the first {MAX_FOLDERS:,} folders were searched. Keep other things out of a folder of skills."
        found.problems.append(Problem(top.place, top.folder, reason))
    return found


def read_skill_file(location: Location, file_name: str) -> bytes:
    try:
        with location.files.open(file_name) as file:
            content = file.read(MAX_SKILL_FILE_BYTES + 1)
    except OSError as error:
        reason = IS_A_LINK if error.errno == errno.ELOOP else f"cannot be read ({error.strerror})."
        raise Unreadable(f"SKILL.md {reason}") from None
    if len(content) > MAX_SKILL_FILE_BYTES:
        raise Unreadable("SKILL.md is over 1 MB. Move reference material to other files in its folder.")
    return content


def _entries(location: Location) -> list[FileInfo]:
    if os.path.islink(location.folder):  # noqa: PTH114 (Path.is_symlink raises for a folder that is closed)
        raise Unreadable(f"The folder {IS_A_LINK}")
    try:
        return location.files.ls_info()
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise Unreadable(f"The folder cannot be read ({error.strerror}).") from None


def _strays(top: Location, entries: list[FileInfo], may_read: Callable[[str], bool]) -> Iterator[Problem]:
    """Skills that were put straight into a place, as one file."""
    for entry in entries:
        name = storable_text(entry.path)
        if entry.kind != "file" or name.startswith(SKIPPED) or not may_read(join(top.under, entry.path)):
            continue
        if name.lower().endswith(ARCHIVES):
            yield Problem(top.place, top.folder, f"{name} is an archive. Unpack it here, or upload it.")
        elif name.lower() == "skill.md" or (name.lower().endswith(".md") and _has_description(top, entry)):
            yield Problem(
                top.place, top.folder, f"{name} must be in a folder of its own, named after the skill, as SKILL.md."
            )


@lru_cache(maxsize=MAX_FOLDERS)
def _has_description(location: Location, file: FileInfo) -> bool:
    try:
        return "description" in parse(read_skill_file(location, file.path))[0]
    except Unreadable:
        return False


def _folder(parent: Location, entry: FileInfo) -> Location | None:
    if entry.path.startswith(SKIPPED) or entry.kind not in ("directory", "link"):
        return None
    if entry.kind == "link" and parent.place is Place.EXTRA:  # an administrator's own
        return replace(parent, root=Path(os.path.realpath(parent.folder / entry.path)), under=".")
    return replace(parent, under=join(parent.under, entry.path))


def _claim(named: dict[str, Skill], skill: Skill) -> Skill:
    if (first := named.setdefault(skill.name.casefold(), skill)) is not skill:
        raise Unreadable(f"The skill in {first.folder} is named {first.name} too. Rename one of them.")
    return skill


@lru_cache(maxsize=2 * MAX_FOLDERS)
def _load(location: Location, folder_name: str, file: FileInfo, has_more_files: bool) -> Skill:
    """`file` holds the file's version, so a change misses the cache."""
    return make_skill(location, folder_name, file.path, read_skill_file(location, file.path), has_more_files)
