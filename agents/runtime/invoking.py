"""Running a call that was let through, with a snapshot on each side of one that can write."""

import json
import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any

from django.utils import timezone

from agents import skills
from agents.events import emit
from agents.judging import Judged
from agents.lifecycle import RunStatus
from agents.models import Agent, Confirmation, Execution
from agents.runtime import limits, rehearsed
from agents.runtime.checkpoints import can_roll_back, changes_since, take_checkpoint
from agents.runtime.deltas import Deltas
from agents.runtime.settling import complete_call, refuse_call
from agents.runtime.state import RunState
from agents.runtime.steps import Leash, Rest, Step
from agents.runtime.turns import take_turn
from agents.telemetry import traced_call
from memory.storable import storable
from tools import stages
from tools.context import ToolContext
from tools.grants import granted
from tools.results import ToolError, ToolResult
from tools.sandbox.lock import WorkspaceLock

# A waiting writer is woken when the turn comes free. This is only for a wake-up that was lost in a crash.
LOOK_AGAIN = timedelta(seconds=10)
CHANGED_SINCE_PREVIEW = "Not run: the file changed since the preview that was approved. Read it again first."


@dataclass
class Suspended(ToolResult):
    """Returned by a tool that waits for a `child` or an `answer`. It is called again whenever the run is woken."""

    waiting_for: str = ""


@dataclass(frozen=True)
class Ran:
    result: ToolResult
    milliseconds: int
    changes: list[dict[str, Any]] | None


class Prepare(Step[dict[str, Any] | ToolError]):
    """Takes the workspace's turn and a snapshot, both committed before the call's own intent."""

    cause = "running a tool"
    timeout = 600.0

    def __init__(self, execution: Execution, judged: Judged) -> None:
        self.execution, self.judged = execution, judged

    def begin(self, state: RunState) -> Rest | None:
        if not take_turn(self.judged.context.workspace_id, self.execution):
            return Rest("workspace", "another call is writing", timezone.now() + LOOK_AGAIN, RunStatus.QUEUED)
        self.rolls_back = can_roll_back(state.workspace, self.judged)
        self.execution.snapshot = {}
        self.execution.save_changes()
        return None

    def perform(self, leash: Leash) -> dict[str, Any] | ToolError:
        try:
            return take_checkpoint(self.judged, self.rolls_back)
        except ToolError as error:
            return error

    def record(self, state: RunState, outcome: dict[str, Any] | ToolError) -> None:
        execution = state.call(self.execution.id)
        if isinstance(outcome, ToolError):
            refuse_call(state.run, execution, f"Not run, because it could not have been undone: {outcome}")
            state.note_ended([execution])
        else:
            execution.snapshot = storable(outcome)

    def abandon(self, state: RunState, why: str) -> None:
        if why == "timeout":
            self.record(state, ToolError("the snapshot of the workspace took too long."))


class Invoke(Step[Ran | None]):
    cause = "running a tool"
    grace = 5.0
    is_progress = True

    def __init__(self, execution: Execution, judged: Judged) -> None:
        self.execution, self.judged = execution, judged

    def begin(self, state: RunState) -> None:
        execution, context = self.execution, self.judged.context
        request = state.requests.get(execution.id)
        self.approval = request if request and request.status == Confirmation.Status.APPROVED else None
        self.agent, self.revision = state.profile.agent, state.run.revision
        self.first_try = execution.started_at is None
        context.execution_id = execution.execution_id
        context.approved = self.approval is not None
        if state.has_grants:
            context.secrets, context.connections = granted(self.agent.id, execution.tool_id)
        context.timeout = limits.seconds_left(state, context.timeout)
        # A moment more, so that a tool which keeps its own time says so in its own words.
        self.timeout = context.timeout + 1
        if execution.snapshot and not can_roll_back(state.workspace, self.judged):
            execution.snapshot = {**execution.snapshot, "rolls_back": False}
        if self.approval:
            execution.approved_by = [vote["name"] for vote in self.approval.votes]
        if self.first_try:
            execution.started_at = timezone.now()
            emit(state.run, "tool_start", execution=str(execution.id), tool=execution.tool_id)
        execution.status = Execution.Status.RUNNING
        execution.save_changes()

    def perform(self, leash: Leash) -> Ran | None:
        """None when what was approved is no longer what would happen."""
        tool, arguments, context = self.judged.tool, self.judged.arguments, self.judged.context
        snapshot, deltas = self.execution.snapshot, Deltas(context.run_id, execution=str(self.execution.id))
        context.interrupted, context.on_output = leash.interrupted, partial(deltas.add, "output")
        context.lock = WorkspaceLock(context.workspace_id, leash.still_held) if snapshot else None
        if tool.sandboxed:
            add_skill_mounts(context, self.agent)
        started = time.monotonic()
        try:
            with context.lock or nullcontext():
                if self.preview_is_stale():
                    return None
                result = traced_call(stages.execute)(tool, arguments, context)
        except ToolError as error:
            result = ToolResult(str(error), success=False)
        finally:
            deltas.close()
        seconds = time.monotonic() - started
        if seconds >= self.timeout and not result.success:
            result.text = f"The call was stopped at its time-out of {context.timeout:g} s.\n{result.text}"
        return Ran(result, round(seconds * 1000), changes_since(snapshot, context) if snapshot else None)

    def preview_is_stale(self) -> bool:
        approved = self.approval and self.first_try and self.approval.preview.get("fingerprint")
        if not approved:
            return False
        try:
            return stages.preview(self.judged.tool, self.judged.arguments, self.judged.context).fingerprint != approved
        except ToolError:
            return True

    def record(self, state: RunState, outcome: Ran | None) -> None:
        run, execution, network = state.run, state.call(self.execution.id), self.judged.context.network
        if outcome is None:
            refuse_call(run, execution, CHANGED_SINCE_PREVIEW)
        elif isinstance(outcome.result, Suspended):
            execution.status = Execution.Status.PENDING
            execution.save_changes()
            # What it waits for may have come while it ran. Then it is called again at once.
            if run.revision == self.revision:
                state.suspended[execution.id] = outcome.result.waiting_for
            return
        else:
            run.network_requests += network.requests
            hosts = dict.fromkeys([*(execution.hosts or ()), *network.hosts])
            execution.hosts, execution.changes = storable(list(hosts)) or None, storable(outcome.changes)
            result = replace(outcome.result, text=approvers_word(self.approval) + outcome.result.text)
            if network.refused:
                result.data = {**result.data, "refused_hosts": network.refused}
            complete_call(run, execution, result, outcome.milliseconds)
            if self.approval and (differs := rehearsed.difference(self.approval.rehearsal, execution.changes)):
                emit(run, "rehearsal_differs", execution=str(execution.id), **differs)
        state.note_ended([execution])


def approvers_word(approval: Confirmation | None) -> str:
    """What the model must know of how its call was approved."""
    if approval is None:
        return ""
    said = []
    if approval.original_arguments is not None:
        edited = json.dumps(approval.arguments, ensure_ascii=False)[:4000]
        said.append(f"The arguments were edited before {approval.decided_by} approved. This ran: {edited}")
    if approval.reason:
        said.append(f"{approval.decided_by} approved, and said: {approval.reason}")
    return "".join(f"[{line}]\n" for line in said)


def add_skill_mounts(context: ToolContext, agent: Agent) -> None:
    if mounts := skills.sandbox_mounts(agent):
        context.sandbox = context.sandbox.model_copy(update={"mounts": (*context.sandbox.mounts, *mounts)})
