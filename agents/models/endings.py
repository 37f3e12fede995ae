import uuid

from django.db import models
from django.utils import timezone

from agents.models.agents import Agent
from agents.models.budgets import Pool, money_field


class EndReason(models.TextChoices):
    BANKRUPTCY = "bankruptcy", "Bankruptcy"
    POOR_PERFORMANCE = "poor_performance", "Poor performance"
    RETIREMENT_HERO = "retirement_hero", "Retired as a hero"
    RETIREMENT_AGE = "retirement_age", "Retired with age"
    MANUAL = "manual", "A person's decision"


class Ending(models.Model):
    """The end of one life of an agent. It is written first, so that a crash leaves something to finish."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="endings")
    reason = models.CharField(max_length=16, choices=EndReason)
    recallable = models.BooleanField()
    in_hall_of_fame = models.BooleanField()
    actor = models.CharField(max_length=150)
    # What `create_agent` would take to make it again, and what it achieved.
    configuration = models.JSONField(default=dict)
    record = models.JSONField(default=dict)
    # Null until its money is back in the pool.
    reclaimed = money_field(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    recalled_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent"], condition=models.Q(recalled_at=None), name="one_ending_a_life")
        ]

    def __str__(self) -> str:
        return f"{self.agent}: {self.get_reason_display()}"

    def get_absolute_url(self) -> str:
        return f"/budgets/hall-of-fame/{self.id}/"

    @property
    def awaits_recall(self) -> bool:
        return self.recallable and not self.recalled_at


class Review(models.Model):
    """One generation of a pool."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="past_reviews")
    generation = models.PositiveIntegerField()
    # Of `scoring.Standing`, the best first.
    standings = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pool", "generation"], name="one_review_a_generation")]

    def __str__(self) -> str:
        return f"{self.pool}, generation {self.generation}"


class Proposal(models.Model):
    """A review's finding that an agent should end."""

    class Status(models.TextChoices):
        PENDING = "pending"
        ACCEPTED = "accepted"
        DISMISSED = "dismissed"
        OUTDATED = "outdated"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    review = models.ForeignKey(Review, models.CASCADE, related_name="proposals")
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="proposals")
    reason = models.CharField(max_length=16, choices=EndReason)
    evidence = models.CharField(max_length=300)
    automatic = models.BooleanField()
    status = models.CharField(max_length=9, choices=Status, default=Status.PENDING)
    decided_by = models.CharField(max_length=150, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.agent}: {self.get_reason_display()}"

    def get_absolute_url(self) -> str:
        return f"/agents/{self.agent_id}/budget/"
