"""The Chat Completions API, as OpenAI, DeepSeek and Ollama speak it."""

import json

from .anthropic_format import validate

FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


def append(messages, role, block):
    """Adds a block to Anthropic-shaped messages, in which an assistant's items or its results are one message."""
    if not messages or messages[-1]["role"] != role:
        messages.append({"role": role, "content": []})
    messages[-1]["content"].append(block)


def read(body):
    messages, previous = [], None
    for message in body["messages"]:
        role, content = message["role"], message["content"]
        if role == "tool":
            if previous not in ("assistant", "tool"):
                raise ValueError("messages with role 'tool' must be a response to a preceding message with tool_calls")
            append(messages, "user", {"type": "tool_result", "tool_use_id": message["tool_call_id"]})
        elif role != "system":
            parts = [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []
            parts = [*parts, *({"type": "tool_use", "id": call["id"]} for call in message.get("tool_calls", []))]
            messages.append({"role": role, "content": parts})
        previous = role
    validate(messages, [tool["function"] for tool in body.get("tools", [])])
    return messages, body.get("response_format", {}).get("json_schema", {}).get("schema")


def error(status, message):
    codes = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}
    return {"error": {"message": message, "code": codes.get(status, "server_error" if status >= 500 else None)}}


stream_error = error


def events(answer):
    def chunk(delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": answer.model, "choices": [choice]}

    yield chunk({"role": "assistant"})
    yield chunk({"content": ""})
    for key, text in (("reasoning_content", answer.thinking), ("content", answer.text)):
        yield from (chunk({key: piece}) for piece in answer.pieces(text) if piece)
    for index, call in enumerate(answer.calls):
        function = {"name": call["name"], "arguments": ""}
        yield chunk({"tool_calls": [{"index": index, "id": call["id"], "type": "function", "function": function}]})
        for piece in answer.pieces(call["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, FINISH_REASONS.get(answer.stop, answer.stop))
    usage = {
        "prompt_tokens": answer.usage["input_tokens"],
        "completion_tokens": answer.usage["output_tokens"],
        "prompt_tokens_details": {
            "cached_tokens": answer.usage["cache_read_tokens"],
            "cache_write_tokens": answer.usage["cache_write_tokens"],
        },
    }
    yield {**chunk({}), "choices": [], "usage": usage}
    yield "[DONE]"


def frame(event):
    return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
