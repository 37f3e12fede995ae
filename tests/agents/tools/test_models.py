import json

import pytest

from agents.actions.providers import connect_provider
from agents.actions.runs import cancel_run, start_call
from agents.models import LedgerEntry
from tests.support.runs import calls, reaches
from tests.support.scripted_model import script
from tests.support.stack import wait_for


@pytest.fixture
def agent(make_agent):
    return make_agent(toolsets=["models", "dev"], behavior={"side_model": "anthropic/claude-haiku-4-5"})


@pytest.fixture
def use(admin, worker):
    def use(agent, tool, **arguments):
        run = start_call(admin, agent, tool, arguments)
        worker.work()
        run.refresh_from_db()
        return run, calls(run)[0]

    return use


def test_chat_asks_the_side_model_and_the_run_pays(agent, use):
    prompt = script({"text": "Paris.", "usage": {"input_tokens": 100, "output_tokens": 7}})
    run, call = use(agent, "llm.chat", prompt=prompt)

    assert (call.text, call.tokens_used, run.total_tokens) == ("Paris.", 107, 107)
    spent = LedgerEntry.objects.get(run_id=run.id)
    assert (spent.agent, spent.model, spent.output_tokens) == (agent, "anthropic/claude-haiku-4-5", 7)


def test_the_run_s_token_limit_binds_the_tool(make_agent, use, model_server):
    agent = make_agent(toolsets=["models"], behavior={"max_tokens_per_task": 50})

    assert "max_tokens_per_task" in use(agent, "llm.chat", prompt="word " * 200)[1].text
    assert not model_server.requests


def test_a_provider_s_fault_is_the_call_s_result(agent, use):
    _, call = use(agent, "llm.chat", prompt=script({"errors": [{"status": 529}]}))

    assert (call.success, "overloaded" in call.text) == (False, True)


def test_stop_does_not_wait_for_a_silent_provider(admin, agent, working, model_server):
    run = start_call(admin, agent, "llm.chat", {"prompt": script({"delay": 60})})
    wait_for(lambda: model_server.raw_bodies)
    cancel_run(admin, run)

    assert reaches(run, "cancelled").hangs == 0
    assert "stopped before the model had answered" in calls(run)[0].text


def test_generate_drafts_from_files_that_the_policy_shows(agent, use, model_server):
    (agent.workspace.root / "add.py").write_text("def add(a, b): ...")
    (agent.workspace.root / ".env").write_text("KEY=hidden")
    wish = script("```python\nassert add(1, 1) == 2\n```")

    assert (
        use(agent, "dev.generate", description=wish, kind="tests", paths=["add.py"])[1].text == "assert add(1, 1) == 2"
    )
    assert "def add(a, b)" in str(model_server.last_request["messages"])
    assert use(agent, "dev.generate", description=wish, paths=[".env"])[1].verdict == "deny"


def test_embed_compares_texts_with_the_site_s_model(admin, agent, use, model_server, settings):
    texts = ["red apple", "green apple", "tax form"]
    assert "no embedding model" in use(agent, "llm.embed", texts=texts)[1].text
    connect_provider(admin, kind="openai", base_url=f"{model_server.url}/v1")
    settings.KREBS_EMBEDDER = "openai/text-embedding-3-small"

    run, call = use(agent, "llm.embed", texts=texts)
    assert "text 1: [1.0, 0.5, 0.0]" in call.text
    assert LedgerEntry.objects.get(run_id=run.id).model == settings.KREBS_EMBEDDER
    assert json.loads(use(agent, "llm.embed", texts=texts, show_vectors=True)[1].text) == call.output["data"]["vectors"]
