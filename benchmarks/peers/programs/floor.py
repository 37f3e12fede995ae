"""The least that a recorded step can cost: the SDK and two INSERTs."""

import json
import uuid
from typing import Any

from anthropic import Anthropic
from psycopg_pool import ConnectionPool
from serving import DATABASE_URL, MAX_TOKENS, MODEL, file_read, serve

TOOL = {"name": "file_read", "input_schema": {"type": "object", "properties": {"path": {"type": "string"}}}}
client = Anthropic()
pool = ConnectionPool(DATABASE_URL, open=True, max_size=20)


def run(task: str) -> str:
    run_id, messages = uuid.uuid4(), list[Any]()

    def keep(role: str, content: Any) -> None:
        messages.append({"role": role, "content": content})
        with pool.connection() as connection:
            connection.execute("INSERT INTO messages (run, content) VALUES (%s, %s)", [run_id, json.dumps(content)])

    keep("user", task)
    while True:
        reply = client.messages.create(model=MODEL, max_tokens=MAX_TOKENS, tools=[TOOL], messages=messages)
        keep("assistant", [block.model_dump(exclude_none=True) for block in reply.content])
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        call = reply.content[-1]
        keep("user", [{"type": "tool_result", "tool_use_id": call.id, "content": file_read(**call.input)}])


with pool.connection() as connection:
    connection.execute("CREATE TABLE messages (id bigserial PRIMARY KEY, run uuid, content text)")
serve(run)
