import json
import subprocess
from contextlib import contextmanager

from memory.storable import storable
from tools import snapshots


@contextmanager
def recording(agent):
    """Yields a list that holds, once the block ends, its changes as they come back from the database."""
    found = []
    before = snapshots.Snapshot.from_json(stored(snapshots.take(agent.context)))
    yield found
    changes = snapshots.changes(before, snapshots.take(agent.context))
    found += [snapshots.Change.from_json(stored(change)) for change in changes]


def stored(record):
    return json.loads(json.dumps(storable(record.as_json())))


def shell(agent, command):
    with recording(agent) as changes:
        subprocess.run(command, shell=True, cwd=agent.root, check=True)
    return changes


def summary(changes):
    return {change.path: change.change for change in changes}


def reasons(obstacles):
    return {obstacle.path: obstacle.reason for obstacle in obstacles}


def undo(agent, changes, force=False):
    plan = snapshots.plan_undo(agent.context, changes)
    assert force or not plan.conflicts
    snapshots.perform(agent.context, plan)
    return plan
