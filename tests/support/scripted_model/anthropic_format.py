"""The Anthropic Messages API. The other formats are read into its messages."""

import json
import re
import uuid

from .scripts import blocks, sign

TOOL_NAME = re.compile(r"^[a-zA-Z0-9_-]{1,128}$")
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def read(body):
    """The messages and the output schema. Raises ValueError for a request that the API would answer with a 400."""
    for field in ("model", "max_tokens", "messages"):
        if body.get(field) is None:
            raise ValueError(f"{field}: Field required")
    validate(body["messages"], body.get("tools") or [])
    for i, message in enumerate(body["messages"]):
        if any(block["signature"] != sign(block["thinking"]) for block in blocks(message, "thinking")):
            raise ValueError(f"messages.{i}: Invalid `signature` in `thinking` block")
    return body["messages"], ((body.get("output_config") or {}).get("format") or {}).get("schema")


def validate(messages, tools):
    for i, tool in enumerate(tools):
        if not TOOL_NAME.fullmatch(tool["name"]):
            raise ValueError(f"tools.{i}.custom.name: String should match pattern '{TOOL_NAME.pattern}'")
    if not messages:
        raise ValueError("messages: at least one message is required")
    ids = [block["id"] for message in messages for block in blocks(message, "tool_use")]
    if len(set(ids)) < len(ids) or not all(ids):
        raise ValueError("messages: `tool_use` ids must be unique and non-empty")
    for i, message in enumerate(messages):
        if not message["content"] or any(not block["text"].strip() for block in blocks(message, "text")):
            raise ValueError("messages: text content blocks must be non-empty")
        results = blocks(messages[i + 1], "tool_result") if i + 1 < len(messages) else []
        answered = {block["tool_use_id"] for block in results}
        if missing := [b["id"] for b in blocks(message, "tool_use") if b["id"] not in answered]:
            raise ValueError(
                f"messages.{i}: `tool_use` ids were found without `tool_result` blocks immediately "
                f"after: {', '.join(missing)}. Each `tool_use` block must have a corresponding "
                "`tool_result` block in the next message."
            )


def error(status, message):
    return {"type": "error", "error": {"type": ERROR_TYPES.get(status, "api_error"), "message": message}}


stream_error = error


def envelope(answer):
    read, written = answer.usage["cache_read_tokens"], answer.usage["cache_write_tokens"]
    return {
        "id": f"msg_{uuid.uuid4().hex[:24]}",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {
            "input_tokens": answer.usage["input_tokens"] - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": answer.usage["output_tokens"],
        },
    }


def whole(answer):
    content = []
    if answer.thinking:
        content.append({"type": "thinking", "thinking": answer.thinking, "signature": answer.signature})
    if answer.text:
        content.append({"type": "text", "text": answer.text})
    for call in answer.calls:
        arguments = json.loads(call["arguments"])
        content.append({"type": "tool_use", "id": call["id"], "name": call["name"], "input": arguments})
    return {**envelope(answer), "content": content, "stop_reason": answer.stop}


def events(answer):
    message = envelope(answer)
    yield {"type": "message_start", "message": {**message, "usage": {**message["usage"], "output_tokens": 1}}}
    for index, (empty, deltas) in enumerate(streamed_blocks(answer)):
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": answer.stop, "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": answer.usage["output_tokens"]}}
    yield {"type": "message_stop"}


def streamed_blocks(answer):
    def deltas(kind, key, text):
        return [{"type": kind, key: piece} for piece in answer.pieces(text)]

    if answer.thinking:
        signature = {"type": "signature_delta", "signature": answer.signature}
        empty = {"type": "thinking", "thinking": "", "signature": ""}
        yield empty, [*deltas("thinking_delta", "thinking", answer.thinking), signature]
    if answer.text:
        yield {"type": "text", "text": ""}, deltas("text_delta", "text", answer.text)
    for call in answer.calls:
        empty = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": {}}
        yield empty, deltas("input_json_delta", "partial_json", call["arguments"])


def frame(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
