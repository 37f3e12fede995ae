"""A `.git` folder is a database, and taking back only a part of it could corrupt it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from uuid import UUID

from tools.snapshots import history
from tools.snapshots.git_index import staged
from tools.snapshots.records import Change, Entry, Snapshot, SnapshotError
from tools.snapshots.store import content_of, entry_at, opened


def repository_of(path: str) -> str:
    """The `.git` folder that a path is or lies in. Empty for any other path."""
    above, found, _ = f"/{path}/".partition("/.git/")
    return f"{above}/.git"[1:] if found else ""


def is_object(path: str) -> bool:
    return "/.git/objects/" in f"/{path}/"


def used_since(changes: list[Change], since: Snapshot | None, now: Snapshot) -> set[str]:
    """The repositories among `changes` in which other files changed too. All of them, when that cannot be told."""
    touched = {repository_of(change.path) for change in changes} - {""}
    if not touched or since is None:
        return set()
    own = {change.path for change in changes}
    try:
        others = (change.path for change in history.changes(since, now) if change.path not in own)
        return touched & set(map(repository_of, others))
    except SnapshotError:
        return touched


def sparing_objects(changes: Iterable[Change], repositories: set[str]) -> list[Change]:
    """A later commit may rest on the objects that a call added. Left in place, they do no harm."""
    return [
        change
        for change in changes
        if not (change.old is None and is_object(change.path) and repository_of(change.path) in repositories)
    ]


def ignoring_refreshes(changes: Iterable[Change], now: Snapshot) -> Iterator[Change]:
    """An index that git has only refreshed stands in the way of no undo."""
    for change in changes:
        if not f"/{change.path}".endswith("/.git/index"):
            yield change
            continue
        with opened(now.workspace_id) as store:
            present = entry_at(store, now.number, change.source, change.path)
        same = partial(stage_the_same, now.workspace_id)
        if same(change.new, present):
            yield replace(change, new=present, interleaved=change.interleaved and not same(change.old, present))
        elif not (same(change.old, change.new) or same(change.old, present)):
            yield change


def stage_the_same(workspace_id: UUID, one: Entry | None, other: Entry | None) -> bool:
    if not (one and other):
        return False
    try:
        entries = staged(content_of(workspace_id, one))
        return entries is not None and entries == staged(content_of(workspace_id, other))
    except SnapshotError:
        return False
