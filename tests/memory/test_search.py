import numpy as np
import pytest
from django.db import connection

from memory import embedding
from memory.embedders import LocalEmbedder, configured_embedder
from memory.models import Embedding, Memory
from memory.query import prepare
from memory.search import nearest_notes
from memory.upkeep import sync_now
from tests.memory.helpers import fill, find, paths

NOTES = {
    "backup.md": "每晚用rsync备份数据库",
    "meeting.md": "周一上午开会讨论预算",
    "tokyo.md": "東京のサーバーは毎週日曜日に再起動します",
    "car.md": "The van needs new tyres before winter.",
    "cafe.md": "Lunch is at Café Müller.",
    "code.md": "parseInvoice reads MAX_RETRY_COUNT and fails with \x1b[31mE4417\x1b[0m.",
    "memory/2024-03-05.md": "We chose the blue logo.",
    "memory/2024-06-11.md": "We chose the green logo.",
}


@pytest.mark.parametrize("embedder", ["none", "local"])
def test_words_are_found_in_any_script(memory, settings, embedder):
    settings.KREBS_EMBEDDER = embedder
    fill(memory, NOTES)
    expected = {
        "备份": "backup.md",
        "rsync": "backup.md",
        "数据库备份": "backup.md",
        "ｻｰﾊﾞｰ 再起動": "tokyo.md",
        "cafe muller": "cafe.md",
        "parsing invoices": "code.md",
        "retry count": "code.md",
        "e4417": "code.md",
        "Which logo did we choose in March?": "memory/2024-03-05.md",
    }
    assert {question: paths(memory, question)[0] for question in expected} == expected


def test_meaning_finds_a_note_that_shares_no_word(memory, settings):
    fill(memory, NOTES)
    assert paths(memory, "vehicle maintenance") == []
    settings.KREBS_EMBEDDER = "local"
    sync_now(memory)
    assert paths(memory, "vehicle maintenance")[0] == "car.md"
    assert nearest_notes(prepare(memory, "vehicle maintenance", configured_embedder()), 1)[0].path == "car.md"


@pytest.mark.parametrize("question", ["", "  ", "the", "'; -- %s %(x)s {y} & | !", "\0\ud800", "zz " * 50_000], ids=len)
def test_an_odd_question_finds_nothing(memory, question):
    fill(memory, NOTES)
    assert find(memory, question) == []


def test_the_words_of_a_heading_find_all_that_stands_under_it(memory):
    fill(memory, {"a.md": "# Walrus\n" + "some filler text\n" * 60 + "port 1\n# Narwhal\nport 2\n"})
    assert find(memory, "walrus port")[0].text.endswith("port 1")


def test_a_large_memory_does_not_crowd_out_a_small_one(transactional_db, memory, settings, monkeypatch):
    settings.KREBS_EMBEDDER = "local"
    fill(memory, {f"far{number}.md": f"Recipe {number}: soup" for number in range(10)})
    centre, noise = np.array(configured_embedder().embed_query("backups")), np.random.default_rng(1)
    monkeypatch.setattr(LocalEmbedder, "embed", lambda _, texts: centre + noise.normal(0, 0.01, (len(texts), 384)))
    monkeypatch.setattr(embedding, "BATCH", 1000)
    large = Memory.objects.create(name="Large")
    fill(large, {"near.md": "".join(f"# {number}\nrow\n" for number in range(5000))})

    assert [hit.path[:3] for hit in find(memory, "backups", 5)] == ["far"] * 5
    assert [hit.path for hit in find(large, "backups", 100)] == ["near.md"] * 100
    with connection.cursor() as cursor:
        indexes = connection.introspection.get_constraints(cursor, Embedding._meta.db_table)
        assert [name for name in indexes if "hnsw" in name] == [f"hnsw_{large.id.hex}_{large.embedding_model_id}"]
