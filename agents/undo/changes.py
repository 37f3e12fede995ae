"""The files that one call, or a run with its children, changed."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from agents.access import Actor, is_administrator
from agents.descendants import family_of
from agents.errors import Conflict, Forbidden, Invalid
from agents.models import Execution, Run
from agents.profile import Profile
from tools import snapshots
from tools.context import ToolContext
from tools.masking import mask
from tools.policy.paths import is_hidden
from tools.snapshots import Change, Snapshot
from tools.snapshots.records import printable
from tools.snapshots.repositories import repository_of

Side = Literal["before", "after"]
HIDDEN = "The policy hides this file, so its content is not shown."


def snapshot_before(call: Execution) -> Snapshot | None:
    return Snapshot.from_json(call.snapshot["workspace"]) if call.snapshot else None


def net_changes(calls: list[Execution]) -> list[Change]:
    return snapshots.compose(map(Change.from_json, call.changes or ()) for call in calls)


def is_folder(change: Change) -> bool:
    return all(entry.kind == "directory" for entry in (change.old, change.new) if entry)


@dataclass
class Work:
    """A run with all that it delegated, or the one `execution` of it."""

    run: Run
    execution: Execution | None = None

    @classmethod
    def of_call(cls, execution: Execution) -> "Work":
        if execution.task is None:
            raise Conflict("This call belongs to no run, so its changes are not known.")
        return cls(execution.task, execution)

    @cached_property
    def context(self) -> ToolContext:
        return Profile.load(self.run.agent_id).context(run=self.run)

    def calls(self, *, with_undos: bool = False) -> list[Execution]:
        """Those that began, in the order in which they did. Writers take turns, so that is the order of changes."""
        if self.execution:
            return [self.execution] if self.execution.started_at else []
        runs = family_of(self.run.id, with_undos=with_undos)
        begun = Execution.objects.filter(task__in=runs, started_at__isnull=False)
        return list(begun.defer("input", "output").order_by("started_at", "id"))

    def here(self, calls: list[Execution]) -> list[Execution]:
        """Those that could write to this run's workspace. A delegate may have another."""
        here = self.context.workspace_id
        return [call for call in calls if (before := snapshot_before(call)) and before.workspace_id == here]

    @cached_property
    def changes(self) -> list[Change]:
        """As people want them listed: a folder only if nothing in it is, and the insides of `.git` last."""
        net = net_changes(self.here(self.calls()))
        holders = {change.path.rpartition("/")[0] for change in net}
        shown = (c for c in net if not (is_folder(c) and c.change != "modified" and c.path in holders))
        return sorted(shown, key=lambda change: bool(repository_of(change.path)))

    @cached_property
    def files(self) -> list[Change]:
        return [change for change in self.changes if not repository_of(change.path)]

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(change.change for change in self.files)
        return {kind: found[kind] for kind in ("added", "modified", "deleted") if found[kind]}

    def change_at(self, path: str) -> Change:
        if found := next((change for change in self.changes if printable(change.path) == path), None):
            return found
        raise Invalid(f"{path[:200]!r} is not among these changes.", field="path")

    def hides(self, change: Change) -> bool:
        return is_hidden(self.context.policy, change.path)

    def diff(self, change: Change) -> str:
        if self.hides(change):
            return f"{HIDDEN}\n"
        return mask(snapshots.diff(self.context.workspace_id, change), self.context.concealed)

    def version(self, actor: Actor, change: Change, side: Side) -> bytes:
        """A file byte for byte, as it was before or after."""
        entry = change.old if side == "before" else change.new
        if self.hides(change):
            raise Forbidden(HIDDEN)
        if entry is None or entry.kind != "file":
            raise Invalid(f"There was no file at {printable(change.path)} {side}.", field="version")
        try:
            content = snapshots.read_version(self.context.workspace_id, entry)
        except snapshots.SnapshotError as error:
            raise Conflict(str(error)) from error
        text = content.decode(errors="replace")
        if not is_administrator(actor) and mask(text, self.context.concealed) != text:
            raise Forbidden("This file holds a stored secret, so only administrators may download it.")
        return content
