"""The model's next turn, after any reflection or estimate of progress that is due."""

from agents.runtime.state import RunState
from agents.runtime.steps import Next
from agents.runtime.thinking import think
from agents.strategies import goals, reflection
from agents.strategies.progress import Progress


def work(state: RunState, progress: Progress) -> Next:
    return reflection.step_for(state, progress) or goals.estimate(state, progress) or think(state)
