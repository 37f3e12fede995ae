"""A run's next step. The strategies are the same few stages, of which each uses some."""

from agents.models import Run
from agents.runtime.calls import BLOCKED
from agents.runtime.state import RunState
from agents.runtime.steps import End, Next, failure
from agents.runtime.thinking import answer
from agents.strategies import concluding, direct, evidence, goals, planning, selection, single_call, stepping
from agents.strategies.progress import tracking
from agents.strategies.working import work


def choose(state: RunState) -> Next:
    """Called inside the run's transaction, when no call is open."""
    step = next_of_its_strategy(state)
    if isinstance(step, End) and state.run.kind == Run.Kind.SCHEDULED and evidence.was_left_waiting(state.run.id):
        # Its own requests end it when they expire. A child's only end that child's call.
        return failure(BLOCKED, step.result)
    return step


def next_of_its_strategy(state: RunState) -> Next:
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
