"""How the files that a call really changed differ from those that its rehearsal did."""

from collections.abc import Iterable
from typing import Any

from tools.snapshots.repositories import is_object, repository_of

Changes = list[dict[str, Any]]
MOST_NAMED = 20


def comparable(changes: Iterable[dict[str, Any]]) -> set[tuple[str, str]]:
    """Without folders that only hold other changes. Git names a commit by its time too, so its objects count as one."""
    found = {change["path"]: change["change"] for change in changes}
    holders = {path.rpartition("/")[0] for path in found}
    return {
        (f"{repository_of(path)}/objects", "modified") if is_object(path) else (path, change)
        for path, change in found.items()
        if change == "modified" or path not in holders
    }


def difference(rehearsal: dict[str, Any] | None, changes: Changes | None) -> dict[str, Any] | None:
    """None when they agree, or when one of the two is not known."""
    if not rehearsal or rehearsal.get("error") or changes is None:
        return None
    expected, real = comparable(rehearsal["changes"]), comparable(changes)
    if rehearsal["change_count"] > len(rehearsal["changes"]):
        # Only the first were kept, in the order of their paths.
        real = {change for change in real if change[0] <= rehearsal["changes"][-1]["path"]}
    if expected == real:
        return None
    return {"unexpected": named(real - expected), "missing": named(expected - real), "count": len(real ^ expected)}


def named(changes: set[tuple[str, str]]) -> Changes:
    return [{"path": path, "change": change} for path, change in sorted(changes)[:MOST_NAMED]]
