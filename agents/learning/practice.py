"""How the use of a tool has gone, day by day."""

from collections import defaultdict
from datetime import timedelta
from typing import Any

from django.db.models import Avg, Count, Q
from django.db.models.functions import TruncDate
from django.utils import timezone

from agents.models import Execution
from memory.models import Memory
from tools.models.usage import ToolUsageStats


def practice_history(memory: Memory, days: int = 30) -> dict[str, list[dict[str, Any]]]:
    """By tool, oldest first. Calls that were refused or denied never ran, so they are no practice."""
    calls = Execution.objects.filter(
        memory=memory,
        status__in=[Execution.Status.COMPLETED, Execution.Status.FAILED],
        created_at__gte=timezone.now() - timedelta(days=days),
    )
    by_day = calls.values("tool_id", day=TruncDate("created_at")).annotate(
        uses=Count("id"), successes=Count("id", filter=Q(success=True)), mean_ms=Avg("execution_time_ms")
    )
    history = defaultdict(list)
    for row in by_day.order_by("day"):
        history[row["tool_id"]].append(dict(row))
    return history


def tool_practice(memory: Memory) -> list[ToolUsageStats]:
    """The most used first, each with its `history`."""
    history, tools = practice_history(memory), list(memory.tool_usage.order_by("-total_uses", "tool_id"))
    for tool in tools:
        tool.history = history.get(tool.tool_id, [])  # type: ignore[attr-defined]
    return tools
