"""A run's numbered events, and the transaction in which a run changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db import transaction

from agents.announcements import announce, announce_change, run_group
from agents.models import Event, Run
from memory.storable import storable

# A run flips between these twice a step, which lists of runs need not hear about.
AT_WORK = ("thinking", "busy")


def emit(run: Run, type: str, **data: Any) -> None:
    run.last_seq += 1
    run.unsaved_events.append(Event(run_id=run.id, seq=run.last_seq, type=type, data=storable(data)))


def save(run: Run, status_before: str) -> None:
    """Write a locked run's changes and new events, and announce them."""
    run.save_changes()
    if run.unsaved_events:
        Event.objects.bulk_create(run.unsaved_events)
        announce(run_group(run.id), {"type": "run.events", "events": [e.as_json() for e in run.unsaved_events]})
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
    return [event.as_json() for event in Event.objects.filter(run=run_id, seq__gt=seq).order_by("seq")[:limit]]
