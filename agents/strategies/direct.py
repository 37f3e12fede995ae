"""The model works until it answers."""

from agents.lifecycle import RunStatus
from agents.runtime.state import RunState
from agents.runtime.steps import End, Next
from agents.runtime.thinking import answer, think


def choose(state: RunState) -> Next:
    text = answer(state)
    return think(state) if text is None else End(RunStatus.COMPLETED, "the model answered", text)
