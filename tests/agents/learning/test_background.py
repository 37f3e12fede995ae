import shutil
import threading

import pytest

from agents.actions.memories import create_memory, sync_memory
from agents.learning import background
from agents.learning.embedders import ProviderEmbedder
from memory.embedders import configured_embedder, embedder_named
from memory.embedding import embed_batch
from memory.upkeep import sync_now
from tests.memory.helpers import eventually, fill, paths, write
from tests.support.scripted_model import server


@pytest.fixture
def scheduler(transactional_db, monkeypatch):
    monkeypatch.setattr(background, "POLL_SECONDS", 0.05)
    stop = threading.Event()
    thread = threading.Thread(target=background.serve, args=[stop])
    thread.start()
    yield
    stop.set()
    thread.join()


@pytest.fixture
def provider(model_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model_server.url}/v1")
    monkeypatch.setenv("OLLAMA_HOST", model_server.url)


def test_the_watcher_follows_an_attached_folder(admin, scheduler, tmp_path):
    (tmp_path / "a.md").write_text("walrus")
    memory = create_memory(admin, "Notes", str(tmp_path))
    eventually(lambda: paths(memory, "walrus") == ["a.md"])
    write(memory, {"a.md": "narwhal", "deep/er/B.MD": "beluga"})
    eventually(
        lambda: [paths(memory, word) for word in ("walrus", "narwhal", "beluga")] == [[], ["a.md"], ["deep/er/B.MD"]]
    )
    shutil.rmtree(tmp_path / "deep")
    eventually(lambda: paths(memory, "beluga") == [])
    assert sync_memory(admin, memory).syncs_requested > 1
    eventually(lambda: memory.refresh_from_db() or not memory.indexing)
    assert (memory.file_count, memory.chunk_count) == (1, 1)


def test_finished_runs_reach_the_log_by_themselves(agent, perform, scheduler):
    perform(agent, "The walrus is fed.")
    eventually(lambda: paths(agent.memory, "walrus"))


@pytest.mark.parametrize("model", ["openai/text-embedding-3-small", "ollama/nomic-embed-text"])
def test_switching_to_a_model_of_another_size_shows_and_search_goes_on(admin, provider, settings, monkeypatch, model):
    monkeypatch.setattr(server.embeddings, "__defaults__", (64,))
    monkeypatch.setattr("memory.embedding.BATCH", 1)
    settings.KREBS_EMBEDDER = "local"
    memory = create_memory(admin, "Notes")
    fill(memory, {"a.md": "walrus", "b.md": "narwhal"})

    settings.KREBS_EMBEDDER = model
    assert paths(memory, "walrus") == ["a.md"]
    embed_batch(memory, configured_embedder())
    memory.refresh_from_db()
    assert (memory.indexing, memory.embedded_count, str(memory.embedding_model)) == (True, 1, model)
    assert paths(memory, "walrus")[0] == "a.md"
    sync_now(memory)
    assert (memory.indexing, memory.embedded_count) == (False, 2)
    assert {len(row.vector) for row in memory.embeddings.filter(model=memory.embedding_model)} == {64}
    assert paths(memory, "narwhal")[0] == "b.md"


@pytest.mark.parametrize(("name", "reason"), [("minilm", "Set it to"), ("openai/no-such-model", "cannot embed")])
def test_a_provider_that_cannot_embed_leaves_keywords_and_a_reason(admin, provider, settings, name, reason):
    settings.KREBS_EMBEDDER = name
    assert isinstance(embedder_named(name), ProviderEmbedder)
    memory = create_memory(admin, "Notes")
    fill(memory, {"a.md": "walrus"})
    assert reason in memory.embedder_problem
    assert paths(memory, "walrus") == ["a.md"]
