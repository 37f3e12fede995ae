"""What a call changed in an agent's files, and how to take it back."""

from tools.snapshots.history import changes, compose, diff, read_version
from tools.snapshots.records import Change, Entry, LeftOut, Snapshot, SnapshotError
from tools.snapshots.retention import prune
from tools.snapshots.taking import take, uncovered
from tools.snapshots.undo import perform, roll_back
from tools.snapshots.undo_plan import Obstacle, Operation, UndoPlan, plan_undo

__all__ = [
    "Change",
    "Entry",
    "LeftOut",
    "Obstacle",
    "Operation",
    "Snapshot",
    "SnapshotError",
    "UndoPlan",
    "changes",
    "compose",
    "diff",
    "perform",
    "plan_undo",
    "prune",
    "read_version",
    "roll_back",
    "take",
    "uncovered",
]
