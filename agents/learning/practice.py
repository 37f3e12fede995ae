"""How the use of a tool has gone, day by day."""

from datetime import timedelta
from typing import Any

from django.db.models import Avg, Count, Q
from django.db.models.functions import TruncDate
from django.utils import timezone

from agents.models import Execution
from memory.models import Memory


def practice_history(memory: Memory, tool_id: str, days: int = 30) -> list[dict[str, Any]]:
    """Oldest first. Calls that were refused or denied never ran, so they are no practice."""
    calls = Execution.objects.filter(
        memory=memory,
        tool_id=tool_id,
        status__in=[Execution.Status.COMPLETED, Execution.Status.FAILED],
        created_at__gte=timezone.now() - timedelta(days=days),
    )
    by_day = calls.values(day=TruncDate("created_at")).annotate(
        uses=Count("id"), successes=Count("id", filter=Q(success=True)), mean_ms=Avg("execution_time_ms")
    )
    return [dict(row) for row in by_day.order_by("day")]
