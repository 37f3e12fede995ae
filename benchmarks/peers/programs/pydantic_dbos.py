"""Pydantic AI in a DBOS workflow, with the model call and the tool each a durable step."""

from dbos import DBOS
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.models.anthropic import AnthropicModel
from serving import DATABASE_URL, MAX_TOKENS, MODEL, file_read, serve

DBOS(config={"name": "peer", "system_database_url": DATABASE_URL, "log_level": "ERROR", "run_admin_server": False})
agent = Agent(
    # Given only a name, it builds a new HTTP client for every step.
    AnthropicModel(MODEL),
    name="reader",
    tools=[DBOS.step()(file_read)],
    model_settings={"max_tokens": MAX_TOKENS},
    capabilities=[DBOSDurability()],
)


@DBOS.workflow()
def run(task: str) -> str:
    return agent.run_sync(task, usage_limits=UsageLimits(request_limit=None)).output


DBOS.launch()
serve(run)
DBOS.destroy()
