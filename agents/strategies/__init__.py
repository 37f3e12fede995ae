"""Strategies choose a run's next step. Only the loop performs it."""

from agents.models import Run
from agents.runtime.state import RunState
from agents.runtime.steps import Next
from agents.strategies import direct, single_call

STRATEGIES = {"direct": direct.choose}


def choose(state: RunState) -> Next:
    """Called inside the run's transaction, when no call is open."""
    if state.run.kind == Run.Kind.CALL:
        return single_call.choose(state)
    return STRATEGIES[state.run.strategy or "direct"](state)
