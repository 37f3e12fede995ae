import subprocess
import sys

import pytest
from django.db import connection

from memory.embedders import ENGLISH_MODEL, EmbedderError, LocalEmbedder, configured_embedder
from memory.embedding import embed_batch, embed_chunks, use_model
from memory.index import index_note
from memory.models import Embedding, Memory
from memory.notes import remove_lines, remove_note, save_note
from memory.scanning import scan
from memory.upkeep import sync_now
from tests.memory.helpers import fill, paths, write

LINES = [f"Line {number} says something of moderate length about the weather." for number in range(60)]


@pytest.fixture
def embedded(memory, settings, monkeypatch):
    """The texts that reach the real model."""
    settings.KREBS_EMBEDDER = "local"
    texts, embed = [], LocalEmbedder.embed
    monkeypatch.setattr(LocalEmbedder, "embed", lambda self, batch: texts.extend(batch) or embed(self, batch))
    return texts


def test_an_edit_embeds_only_the_lines_of_its_own_chunk(memory, embedded):
    fill(memory, {"a.md": "\n".join(LINES)})
    own = next(text for text in embedded if LINES[10] in text)
    embedded.clear()
    longer = LINES[10] + " And much more." * 10
    fill(memory, {"a.md": "\n".join(LINES).replace(LINES[10], longer)})
    assert sorted("\n".join(embedded).split("\n")) == sorted(own.replace(LINES[10], longer).split("\n"))
    assert memory.embedded_count == memory.chunk_count == Embedding.objects.count()


def test_a_renamed_note_and_a_copy_in_another_memory_come_from_the_cache(memory, embedded):
    fill(memory, {"a.md": "walrus"})
    (memory.root / "a.md").rename(memory.root / "b.md")
    sync_now(memory)
    other = Memory.objects.create(name="Other")
    fill(other, {"c.md": "walrus"})
    assert embedded == ["walrus"]
    assert (paths(memory, "sea mammal"), paths(other, "sea mammal")) == (["b.md"], ["c.md"])


def test_a_batch_does_not_read_the_chunks_that_are_done(memory, monkeypatch):
    fill(memory, {"a.md": "# H\nwalrus\n" * 1500})
    monkeypatch.setattr(LocalEmbedder, "embed", lambda *_: [[1.0, 0.0]])
    use_model(memory, embedder := LocalEmbedder(ENGLISH_MODEL))
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE memory_chunk")  # The planner believes from here on that all of them wait.
        memory.chunks.filter(start_line__gt=100).update(embedded_by=memory.embedding_model)

        def rows_read():
            cursor.execute("SELECT pg_stat_get_xact_tuples_fetched('memory_chunk_pkey'::regclass)")
            return cursor.fetchone()[0]

        before = rows_read()
        assert embed_chunks(memory, embedder)
        assert rows_read() - before < 500


def test_forgetting_removes_the_vector_too(memory, embedded):
    fill(memory, {"a.md": "# One\nwalrus\n# Two\nnarwhal\n"})
    remove_lines(memory, "a.md", 1, 2)
    assert list(Embedding.objects.values_list("digest")) == list(memory.chunks.values_list("digest"))
    remove_note(memory, "a.md")
    assert not Embedding.objects.exists()


def test_a_note_forgotten_while_it_is_embedded_leaves_no_vector(memory, settings, monkeypatch):
    settings.KREBS_EMBEDDER = "local"
    monkeypatch.setattr(LocalEmbedder, "embed", lambda *_: remove_note(memory, "a.md") or [[1.0, 0.0]])
    fill(memory, {"a.md": "walrus"})
    assert not Embedding.objects.exists()


def test_a_saved_note_is_found_before_it_has_a_vector(memory, embedded):
    fill(memory, {"a.md": "\n".join(LINES)})
    save_note(memory, "The staging port is 8443.")
    assert paths(memory, "staging port")[0] == "MEMORY.md"


def test_a_sync_is_indexing_until_its_vectors_are_made(memory, embedded):
    write(memory, {"a.md": "walrus"})
    list(scan(memory))
    memory.refresh_from_db()
    assert (memory.indexing, memory.files_scanned, memory.files_to_scan, memory.embedded_count) == (True, 1, 1, 0)
    sync_now(memory)
    assert (memory.indexing, memory.embedded_count) == (False, 1)


def test_without_its_model_a_memory_says_why_and_searches_by_keywords(memory, settings):
    write(memory, {"a.md": "walrus"})
    index_note(memory, "a.md")
    assert not embed_batch(memory, LocalEmbedder("no/such-model"))
    memory.refresh_from_db()
    assert "no/such-model cannot be loaded" in memory.embedder_problem
    assert not memory.indexing

    settings.KREBS_EMBEDDER = "local"
    assert paths(memory, "walrus") == ["a.md"]
    embed_batch(memory, configured_embedder())
    memory.refresh_from_db()
    assert (memory.embedder_problem, memory.embedded_count) == ("", 1)


def test_a_question_never_starts_a_download(settings, tmp_path, caplog):
    caplog.set_level("INFO", "memory.embedders")
    settings.KREBS_CACHE = tmp_path
    with pytest.raises(EmbedderError):
        LocalEmbedder(ENGLISH_MODEL).embed_query("walrus")
    assert not list(tmp_path.rglob("*.onnx"))
    assert {record.levelname for record in caplog.records if record.name == "memory.embedders"} == {"INFO"}


def test_the_model_is_not_loaded_until_it_is_used():
    script = """
import sys, django
django.setup()
import agents.learning.background, agents.learning.recall, memory.embedders
memory.embedders.embedder_named("local").identity()
assert not {"fastembed", "onnxruntime", "numpy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
