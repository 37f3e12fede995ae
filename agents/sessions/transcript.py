"""What was said and done in a session, without what only the model needs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agents.messages import Part, Text, ToolCall, ToolReturn
from agents.models import Execution, Message, Session
from agents.runtime.history import tool_return

BATCH = 200


@dataclass
class Said:
    """One message. An assistant's has the calls that it made, and the results of those that have ended."""

    role: str
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    results: list[ToolReturn] = field(default_factory=list)
    stored: Message | None = field(default=None, compare=False)

    @property
    def parts(self) -> list[Part]:
        return [*([Text(self.text)] if self.text else []), *self.calls, *self.results]

    @property
    def exchanges(self) -> list[tuple[ToolCall, ToolReturn | None]]:
        results = {result.call_id: result for result in self.results}
        return [(call, results.get(call.id)) for call in self.calls]


def transcript(session: Session) -> Iterator[Said]:
    """All of it. Summaries are left out, since the messages that they stand for are kept."""
    messages, last_id = session.messages.exclude(kind=Message.Kind.SUMMARY).order_by("id"), 0
    while batch := list(messages.filter(id__gt=last_id)[:BATCH]):
        yield from read_messages(batch)
        last_id = batch[-1].id


def read_messages(messages: Sequence[Message]) -> list[Said]:
    results = defaultdict(list)
    ended = Execution.objects.filter(
        task__in={message.run_id for message in messages}, message_id__in=[message.id for message in messages]
    ).exclude(output=None)
    for execution in ended.only("execution_id", "message_id", "output", "success").order_by("id"):
        results[execution.message_id].append(tool_return(execution))
    return [read_message(message, results[message.id]) for message in messages]


def read_message(message: Message, results: list[ToolReturn]) -> Said:
    parts = message.parts
    return Said(
        role="system" if message.kind in (Message.Kind.NOTE, Message.Kind.SUMMARY) else message.role,
        text=message.text,
        calls=[part for part in parts if isinstance(part, ToolCall)],
        results=results or [part for part in parts if isinstance(part, ToolReturn)],
        stored=message,
    )
