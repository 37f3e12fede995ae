"""Which run a worker takes next: first come first served, within each lane's limit."""

import time
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.db.models.expressions import CombinedExpression
from django.db.models.functions import Now
from django.utils import timezone

from agents.models import Lane, Run
from agents.runtime.hold import Hold

CLAIM_LOCK = 0x4B524543


def lease_end() -> CombinedExpression:
    """By the database's clock, which all workers share."""
    return Now() + timedelta(seconds=settings.KREBS_LEASE_SECONDS)


def claimable() -> QuerySet[Run]:
    held = dict(Run.objects.exclude(holder=None).values_list("lane").annotate(Count("id")))
    limits = Lane.DEFAULT_LIMITS | dict(Lane.objects.values_list("name", "limit"))
    with_room = [lane for lane, limit in limits.items() if held.get(lane, 0) < limit]
    earlier = Run.objects.filter(session=OuterRef("session"), created_at__lt=OuterRef("created_at"), finished_at=None)
    # A run that is only to be recovered and cancelled does not queue for a place.
    admitted = Q(lane__in=with_room) | Q(requested=Run.Request.CANCEL)
    # An undo adds nothing to the conversation, so it does not wait for a run that waits for a person.
    in_turn = ~Exists(earlier) | Q(undoes__isnull=False)
    return Run.objects.filter(admitted, in_turn, runnable_at__lte=timezone.now(), holder=None)


def claim(worker_id: UUID) -> Hold | None:
    with transaction.atomic():
        with connection.cursor() as cursor:
            # Claims go one at a time, so that a limit holds across workers. A frozen worker loses the lock.
            cursor.execute(
                "SELECT set_config('idle_in_transaction_session_timeout', '5s', true), pg_advisory_xact_lock(%s)",
                [CLAIM_LOCK],
            )
        claimed_at = time.monotonic()
        candidates = claimable().select_for_update(no_key=True, skip_locked=True).order_by("runnable_at")
        found = candidates.values_list("id", "fence", "runnable_at", "started_at").first()
        if found is None:
            return None
        run_id, fence, runnable_at, started_at = found
        now = timezone.now()
        Run.objects.filter(id=run_id).update(
            holder=worker_id,
            fence=fence + 1,
            lease_until=lease_end(),
            runnable_at=None,
            started_at=started_at or now,
            queued_seconds=F("queued_seconds") + (now - (runnable_at or now)).total_seconds(),
        )
    return Hold(run_id, fence + 1, claimed_at)
