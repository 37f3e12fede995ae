"""A run that is one call from outside. It ends as its call did, and no model takes part."""

from agents.lifecycle import RunStatus
from agents.runtime.state import RunState
from agents.runtime.steps import End, Next


def choose(state: RunState) -> Next:
    execution = state.run.executions.earliest("id")
    if execution.success:
        return End(RunStatus.COMPLETED, "the call succeeded", execution.text)
    return End(RunStatus.FAILED, "the call did not succeed", error=execution.text)
