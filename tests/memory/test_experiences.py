from datetime import timedelta

from django.utils import timezone

from memory import experiences
from memory.embedders import configured_embedder
from memory.experiences import record, similar_experiences
from memory.models import Experience, Memory
from memory.query import prepare
from memory.upkeep import sync_now


def recalled(memory, task):
    return [found.situation for found, _ in similar_experiences(prepare(memory, task, configured_embedder()), 5)]


def test_a_repeat_is_merged_and_recalled_for_both_tasks(memory):
    record(memory.id, "failure", task="Deploy the shop", situation="Timed out after 30 s", lesson="Use the VPN.")
    merged = record(memory.id, "failure", task="Renew certificates", situation="Timed out after 31 s")
    assert (Experience.objects.count(), merged.occurrences, merged.lesson) == (1, 2, "Use the VPN.")
    assert merged.importance > 0.5
    assert recalled(memory, "deploy our shop") == recalled(memory, "renew a certificate") == ["Timed out after 31 s"]
    assert recalled(memory, "bake bread") == recalled(Memory.objects.create(name="Other"), "deploy the shop") == []


def test_similarity_importance_and_age_each_count(memory):
    task = "Write the nightly sales report"
    record(memory.id, "insight", task=task, situation="old", importance=0.9)
    Experience.objects.update(last_seen_at=timezone.now() - timedelta(days=90))
    record(memory.id, "insight", task=task, situation="slight", importance=0.5)
    record(memory.id, "insight", task=task, situation="best", importance=0.9)
    record(memory.id, "insight", task="Write the weekly staff report", situation="less alike", importance=0.9)
    assert recalled(memory, task) == ["best", "slight", "old", "less alike"]


def test_a_task_in_other_words_is_similar_by_meaning(memory, settings):
    settings.KREBS_EMBEDDER = "local"
    record(memory.id, "failure", task="Repair the broken unit tests", situation="No database")
    sync_now(memory)
    assert recalled(memory, "Get our failing test suite green again") == ["No database"]
    assert recalled(memory, "Plan a picnic") == []


def test_the_least_important_make_room(memory, monkeypatch):
    monkeypatch.setattr(experiences, "MAX_EXPERIENCES", 2)
    for situation, importance in [("weighty", 0.9), ("slight", 0.2), ("new", 0.1)]:
        record(memory.id, "insight", task="task", situation=situation, importance=importance)
    assert {found.situation for found in memory.experiences.all()} == {"weighty", "new"}
