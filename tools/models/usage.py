from decimal import Decimal
from uuid import UUID

from django.db import models

from memory import statements
from memory.models import Memory

PROFICIENCY_GAIN = Decimal("0.01")


class ToolUsageStats(models.Model):
    """How practised one memory is with one tool."""

    tool_id = models.CharField(max_length=200)
    memory = models.ForeignKey(Memory, models.CASCADE, related_name="tool_usage")
    total_uses = models.PositiveIntegerField(db_default=0, default=0)
    successful_uses = models.PositiveIntegerField(db_default=0, default=0)
    failed_uses = models.PositiveIntegerField(db_default=0, default=0)
    proficiency_level = models.DecimalField(max_digits=3, decimal_places=2, db_default=0, default=0, db_index=True)
    total_practice_time = models.PositiveBigIntegerField("total practice time (ms)", db_default=0, default=0)
    last_used_at = models.DateTimeField(null=True, blank=True)
    last_success_at = models.DateTimeField(null=True, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        db_table = "tool_usage_stats"
        verbose_name_plural = "tool usage statistics"
        constraints = [models.UniqueConstraint(fields=["tool_id", "memory"], name="one_row_a_tool_and_memory")]

    def __str__(self) -> str:
        return self.tool_id

    @property
    def success_rate(self) -> float:
        return self.successful_uses / self.total_uses if self.total_uses else 0.0

    @property
    def mean_time_ms(self) -> float:
        return self.total_practice_time / self.total_uses if self.total_uses else 0.0


# One statement, since the ORM's upsert cannot add to the row that it finds.
RECORD_USE = """
    INSERT INTO tool_usage_stats AS s (
        tool_id, memory_id, total_uses, successful_uses, failed_uses, proficiency_level,
        total_practice_time, last_used_at, last_success_at, created_at, updated_at)
    VALUES (%s, %s, 1, %s, %s, %s, %s, now(), CASE WHEN %s THEN now() END, now(), now())
    ON CONFLICT (tool_id, memory_id) DO UPDATE SET
        total_uses = s.total_uses + 1,
        successful_uses = s.successful_uses + excluded.successful_uses,
        failed_uses = s.failed_uses + excluded.failed_uses,
        proficiency_level = least(1, s.proficiency_level + excluded.proficiency_level),
        total_practice_time = s.total_practice_time + excluded.total_practice_time,
        last_used_at = now(),
        last_success_at = coalesce(excluded.last_success_at, s.last_success_at),
        updated_at = now()
"""


def record_use(memory_id: UUID, tool_id: str, *, success: bool, milliseconds: int) -> None:
    counts = [int(success), int(not success), PROFICIENCY_GAIN * success, milliseconds]
    statements.write(RECORD_USE, [tool_id, memory_id, *counts, success], row=(memory_id, tool_id))
