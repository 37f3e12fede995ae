"""A run's numbered events, and the transaction in which a run changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from psycopg.types.json import Jsonb

from agents.announcements import announce, announce_change, run_group
from agents.models import Event, Run
from memory import statements
from memory.storable import storable

# A run flips between these twice a step, which lists of runs need not hear about.
AT_WORK = ("thinking", "busy")
# One statement for any number of them.
INSERT_EVENTS = """
    INSERT INTO agents_event (run_id, seq, type, data, created_at)
    SELECT %s, (each ->> 0)::int, each ->> 1, each -> 2, (each ->> 3)::timestamptz FROM jsonb_array_elements(%s) each
"""


def emit(run: Run, type: str, **data: Any) -> None:
    run.last_seq += 1
    run.unsaved_events.append((run.last_seq, type, storable(data), timezone.now().isoformat()))


def as_json(seq: int, type: str, data: dict[str, Any], at: str) -> dict[str, Any]:
    return {**data, "seq": seq, "type": type, "at": at}


def save(run: Run, status_before: str) -> None:
    """Write a locked run's changes and new events, and announce them."""
    run.save_changes()
    if run.unsaved_events:
        rows = run.unsaved_events.copy()
        statements.write(INSERT_EVENTS, [run.id, Jsonb(rows)])
        announce(run_group(run.id), {"type": "run.events", "events": [as_json(*row) for row in rows]})
        run.unsaved_events.clear()
    if run.status != status_before and not (run.status in AT_WORK and status_before in AT_WORK):
        announce_change("runs", run.agent_id)


@contextmanager
def changing(run_id: UUID) -> Iterator[Run]:
    """Lock a run and yield it fresh. Its changes and events are saved at the end, and its holder notices them."""
    with transaction.atomic():
        run = Run.objects.select_for_update(no_key=True).get(id=run_id)
        run.mark_saved()
        status_before = run.status
        run.revision += 1
        yield run
        save(run, status_before)


def events_after(run_id: UUID, seq: int, limit: int = 500) -> list[dict[str, Any]]:
    events = Event.objects.filter(run=run_id, seq__gt=seq).order_by("seq")[:limit]
    return [as_json(event.seq, event.type, event.data, event.created_at.isoformat()) for event in events]
