"""The commit with which a run in a clone ends. No call makes it, yet it is part of the run's work."""

from agents.branches import leads_its_branch
from agents.models import Execution
from agents.undo.changes import Work, net_changes, snapshot_before
from tools import snapshots
from tools.snapshots import Change
from tools.snapshots.repositories import repository_of


def with_closing_commit(work: Work, writers: list[Execution]) -> list[Change]:
    """The net changes of `writers`, which are the run's calls and then its undos."""
    ended = work.run.finished_at
    own = [call for call in writers if ended and call.started_at and call.started_at <= ended]
    if work.execution or not own or not leads_its_branch(work.run):
        return net_changes(writers)
    last, undos = own[-1], writers[len(own) :]
    in_the_clone = Execution.objects.filter(task__branch=work.run.branch_id, snapshot__has_key="workspace")
    following = in_the_clone.filter(started_at__gt=last.started_at).only("snapshot").order_by("started_at").first()
    if following and following not in undos:
        # That may have built on the commit or pushed it, so it stays.
        return net_changes(writers)
    before = snapshot_before(last)
    after = (following and snapshot_before(following)) or snapshots.take(work.context)
    assert before
    try:
        in_git = [change for change in snapshots.changes(before, after) if repository_of(change.path)]
    except snapshots.SnapshotError:
        return net_changes(writers)
    in_files = [change for change in net_changes([last]) if not repository_of(change.path)]
    return snapshots.compose([net_changes(own[:-1]), in_files, in_git, net_changes(undos)])
