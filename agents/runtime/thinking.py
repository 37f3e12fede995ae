"""The main model's turn in the conversation."""

from dataclasses import replace

from agents.messages import Part, ToolCall, Turn
from agents.models import Execution, Message
from agents.providers.base import Fault, ProviderError, Reply, Request, Stop
from agents.runtime import compaction, limits
from agents.runtime.deltas import Deltas
from agents.runtime.model_calls import ModelCall
from agents.runtime.prompt import current_prefix
from agents.runtime.settling import refuse_call
from agents.runtime.state import RunState, new_execution
from agents.runtime.steps import End, Leash, Next, Rest, failure

CUT_OFF = (Stop.MAX_TOKENS, Stop.CONTEXT_FULL)
CUT_SHORT = "Your reply was cut off at the limit of one reply. Go on from where it stopped."
SAID_NOTHING = "Your reply was empty. Go on with the task, or say what you did and what you could not do."
CALL_CUT_SHORT = "the reply was cut off, so its arguments may be incomplete. Send less in one call"


def think(state: RunState) -> Next:
    """The next step of a conversation that awaits the model, unless a guard or a full context comes first."""
    if end := limits.out_of_steps(state):
        return end
    if circling := state.guard.circling():
        if circling.stop:
            return failure(f"The run was stopped because the model made {circling.description}.")
        if state.history.last and state.history.last.kind == Message.Kind.REPLY:
            state.tell_model(f"You have made {circling.description}. Change course, or the run will be stopped.")
    return compaction.step_for(state) or Think()


def answer(state: RunState) -> str | None:
    """The model's answer, when its last turn was one. None while it is still to speak."""
    last, (_, turn) = state.history.last, state.history.entries[-1]
    if not last or turn.role != "assistant" or turn.calls or state.run.model_paused:
        return None
    # An answer that was cut off and continued is in several replies.
    pieces = [turn.text]
    turns = state.history.turns
    while len(turns) > 2 and turns[-2].text == CUT_SHORT:
        del turns[-2:]
        pieces.insert(0, turns[-1].text)
    return "".join(pieces)


class Think(ModelCall):
    can_be_continued = True

    def compose(self, state: RunState) -> Request:
        prefix, session, behavior = current_prefix(state), state.session, state.profile.behavior
        self.deltas = Deltas(state.run.id)
        return Request(
            model="",
            system=prefix.system,
            tools=prefix.tools,
            turns=state.history.turns,
            max_tokens=min(behavior.max_output_tokens, state.window(self.model) // 4),
            thinking=session.thinking_level or behavior.thinking,
            verbosity=session.verbosity,
        )

    def on_delta(self, kind: str, text: str) -> None:
        if text:
            self.deltas.add(kind, text)

    def perform(self, leash: Leash) -> Reply | ProviderError:
        try:
            return super().perform(leash)
        finally:
            self.deltas.close()

    def receive(self, state: RunState, reply: Reply) -> End | None:
        run = state.run
        run.steps += 1
        run.model = self.model
        run.model_paused = reply.stop == Stop.PAUSE
        run.context_full = reply.stop == Stop.CONTEXT_FULL
        state.measured = (len(self.request.turns), reply.usage.input_tokens)
        calls = store_reply(state, reply.parts, CALL_CUT_SHORT if reply.stop in CUT_OFF else "")
        if reply.stop == Stop.REFUSAL:
            return failure(f"The model declined to go on. {reply.detail}".strip(), state.history.entries[-1][1].text)
        if not calls and (reminder := reminder_after(reply, self.request.turns[-1])):
            state.tell_model(reminder)
        return None

    def fail(self, state: RunState, error: ProviderError) -> Rest | End | None:
        if error.fault == Fault.CONTEXT_FULL and not state.run.context_full:
            state.run.context_full = True
            return None
        return super().fail(state, error)


def reminder_after(reply: Reply, asked: Turn) -> str:
    """What the model is told when a reply with no call is no answer either. An empty one is queried once."""
    if reply.stop in CUT_OFF:
        return CUT_SHORT
    if reply.stop == Stop.SCHEMA_FAILED:
        return "Your reply did not fit the format that was asked for. Try again."
    empty = reply.stop != Stop.PAUSE and not Turn("assistant", reply.parts).text.strip()
    return SAID_NOTHING if empty and asked.text not in (SAID_NOTHING, CUT_SHORT) else ""


def store_reply(state: RunState, parts: tuple[Part, ...], problem: str) -> list[Execution]:
    """Store a reply with one execution for each of its calls. The model's ids give way to Krebs's own."""
    calls: list[tuple[Execution, str]] = []
    stored: list[Part] = []
    for part in parts:
        if isinstance(part, ToolCall):
            execution = new_execution(state.run, state.profile.agent, part.name, part.arguments)
            # Only the last call of a reply can have been cut.
            calls.append((execution, part.problem or (problem if part is parts[-1] else "")))
            part = replace(part, id=execution.call_id)
        stored.append(part)
    executions = [execution for execution, _ in calls]
    state.say(Message.Kind.REPLY, stored, executions)
    for execution, why in calls:
        if why:
            refuse_call(state.run, execution, f"Not run: {why}")
            state.note_ended([execution])
    return executions
