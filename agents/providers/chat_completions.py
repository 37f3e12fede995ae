"""The Chat Completions API, which any OpenAI-compatible server speaks."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from agents.messages import Part, Picture, Text, Thinking, ToolCall, ToolReturn, Turn
from agents.providers import catalogue
from agents.providers.base import Endpoint, Fault, OnDelta, ProviderError, Reply, Request, Stop, Usage
from agents.providers.encoding import (
    Json,
    data_url,
    encode_turns,
    finish_reply,
    parse_call,
    request_body,
    result_text,
    schema_format,
    to_bytes,
    to_text,
)
from agents.providers.faults import cut_short, reported_error
from agents.providers.openai_base import OpenAIBase

STOPS = {"length": Stop.MAX_TOKENS, "content_filter": Stop.REFUSAL}
FAILURES = ("error", "insufficient_system_resource")
REASONING_FIELDS = ("reasoning_content", "reasoning")
REFUSES_PICTURES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)


class ChatProvider(OpenAIBase):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.text_only_models: set[str] = set()

    def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        pictures = self.takes_pictures(request.model)
        try:
            return self._complete(request, on_delta, pictures)
        except ProviderError as error:
            # The API has no way to ask whether a model sees, and a refused request costs nothing.
            refused = error.fault is Fault.BAD_REQUEST and not error.began and REFUSES_PICTURES.search(str(error))
            if not (refused and pictures and any(turn.size.pictures for turn in request.turns)):
                raise
        self.text_only_models.add(request.model)
        return self._complete(request, on_delta, pictures=False)

    def takes_pictures(self, model: str) -> bool:
        return model not in self.text_only_models and catalogue.limits(self.endpoint.kind, model).pictures

    def options(self, request: Request) -> Json:
        """The fields on which servers differ."""
        options: Json = {}
        if request.thinking != "off":
            options["reasoning_effort"] = request.thinking
        if request.output_schema:
            options["response_format"] = {"type": "json_schema", "json_schema": schema_format(request.output_schema)}
        return options

    def messages(self, role: str, parts: list[Part]) -> list[Json]:
        return [_assistant_message(parts)] if role == "assistant" else _user_messages(parts)

    def _complete(self, request: Request, on_delta: OnDelta, pictures: bool) -> Reply:
        fields = {
            "model": request.model,
            "max_tokens": request.max_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
            **self.options(request),
        }
        system = [to_bytes({"role": "system", "content": request.system})] if request.system.strip() else []
        turns = encode_turns(_alternating(request.turns), self.messages, provider=self.endpoint.name, pictures=pictures)
        body = request_body(fields, tools=_tools(request.tools), messages=system + turns)
        completion = Completion()
        with self.transport.events("/chat/completions", body, request.timeout) as chunks:
            for chunk in chunks:
                completion.add(chunk, on_delta)
        if not completion.finish_reason:
            raise cut_short(self.endpoint)
        if completion.finish_reason in FAILURES:
            raise reported_error(self.endpoint, 200, completion.finish_reason, {})
        return completion.reply(self.endpoint.name, request)


@dataclass
class StreamedCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class Completion:
    """Adds up the chunks of a reply."""

    def __init__(self) -> None:
        self.pieces: dict[str, list[str]] = {name: [] for name in ("content", "refusal", *REASONING_FIELDS)}
        self.calls: list[StreamedCall] = []
        self.call_at: dict[int | None, StreamedCall] = {}
        self.finish_reason = ""
        self.usage: Json = {}

    def add(self, chunk: Json, on_delta: OnDelta) -> None:
        self.usage = chunk.get("usage") or self.usage
        for choice in chunk.get("choices") or ():
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            delta = choice.get("delta") or choice.get("message") or {}
            for name in REASONING_FIELDS:
                if piece := delta.get(name):
                    self.pieces[name].append(piece)
                    on_delta("thinking", piece)
                    break
            if piece := delta.get("content"):
                self.pieces["content"].append(piece)
                on_delta("text", piece)
            if piece := delta.get("refusal"):
                self.pieces["refusal"].append(piece)
            for fragment in delta.get("tool_calls") or ():
                self._add_to_call(fragment)
                on_delta("text", "")

    def _add_to_call(self, fragment: Json) -> None:
        index, call_id, function = fragment.get("index"), fragment.get("id") or "", fragment.get("function") or {}
        call = self.call_at.get(index)
        # Some servers give every call the index 0, or none.
        if call is None or (function.get("name") and call.name and (index is None or call_id not in ("", call.id))):
            call = self.call_at[index] = StreamedCall(call_id)
            self.calls.append(call)
        call.name = call.name or function.get("name") or ""
        arguments = function.get("arguments") or ""
        call.arguments.append(arguments if isinstance(arguments, str) else to_text(arguments))

    def reply(self, provider: str, request: Request) -> Reply:
        texts = {name: "".join(pieces) for name, pieces in self.pieces.items()}
        parts: list[Part] = [Thinking(texts[n], provider, {n: texts[n]}) for n in REASONING_FIELDS if texts[n]]
        if texts["content"]:
            parts.append(Text(texts["content"]))
        parts += [parse_call(call.id, call.name, "".join(call.arguments)) for call in self.calls]
        stop = Stop.REFUSAL if texts["refusal"] else STOPS.get(self.finish_reason, Stop.END)
        usage = _usage(self.usage) if self.usage else _guessed_usage(request, parts)
        return finish_reply(parts, stop, usage, texts["refusal"])


def _usage(usage: Json) -> Usage:
    details = usage.get("prompt_tokens_details") or {}
    read = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
    written = details.get("cache_write_tokens") or 0
    return Usage(usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0, read, written)


def _guessed_usage(request: Request, parts: list[Part]) -> Usage:
    """A server that reports nothing must not slip past every limit on tokens."""
    size = Turn("assistant", tuple(parts)).size.bytes
    return Usage(catalogue.estimate_tokens(request).likely, int(size / catalogue.BYTES_PER_TOKEN) + 1)


@lru_cache(maxsize=64)
def _tools(tools: str) -> list[bytes]:
    return [to_bytes({"type": "function", "function": tool}) for tool in json.loads(tools)]


def _alternating(turns: Iterable[Turn]) -> list[Turn]:
    """Joins user messages that follow each other, which the templates of many open models refuse."""
    joined: list[Turn] = []
    for turn in turns:
        if joined and turn.role == joined[-1].role == "user":
            joined[-1] = Turn("user", joined[-1].parts + turn.parts)
        else:
            joined.append(turn)
    return joined


def _assistant_message(parts: list[Part]) -> Json:
    message: Json = {"role": "assistant", "content": "\n\n".join(part.text for part in parts if isinstance(part, Text))}
    for part in parts:
        if isinstance(part, Thinking):
            message.update(part.opaque)
        elif isinstance(part, ToolCall):
            function = {"name": part.name, "arguments": to_text(part.arguments)}
            message.setdefault("tool_calls", []).append({"id": part.id, "type": "function", "function": function})
    return message


def _user_messages(parts: list[Part]) -> list[Json]:
    messages: list[Json] = []
    shown: list[Text | Picture] = []
    for part in parts:
        if isinstance(part, ToolReturn):
            messages.append({"role": "tool", "tool_call_id": part.call_id, "content": result_text(part)})
            if part.pictures:  # a tool's message cannot hold them
                shown += [Text(f"The pictures in the result of call {part.call_id}:"), *part.pictures]
        elif isinstance(part, Text | Picture):
            shown.append(part)
    texts = [part.text for part in shown if isinstance(part, Text)]
    content = "\n\n".join(texts) if len(texts) == len(shown) else [_content(part) for part in shown]
    return [*messages, {"role": "user", "content": content}] if shown else messages


def _content(part: Text | Picture) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}
