"""A run's next step. The strategies are the same few stages, of which each uses some."""

from agents.models import Run
from agents.runtime.state import RunState
from agents.runtime.steps import Next
from agents.runtime.thinking import answer
from agents.strategies import concluding, direct, goals, planning, selection, single_call, stepping
from agents.strategies.progress import tracking
from agents.strategies.working import work


def choose(state: RunState) -> Next:
    """Called inside the run's transaction, when no call is open."""
    run = state.run
    if run.kind == Run.Kind.CALL:
        return single_call.choose(state)
    # A switch that is turned on in the middle of a plain run waits for the next one.
    if not (run.strategy or run.strategy_state or (state.profile.behavior.deliberates and not run.steps)):
        return direct.choose(state)
    with tracking(run) as progress:
        for stage in (selection, goals, planning, stepping):
            if step := stage.step_for(state, progress):
                return step
        text = answer(state)
        return work(state, progress) if text is None else concluding.step_for(state, progress, text)
