import hashlib
import uuid

from django.conf import settings
from django.contrib.auth.models import Group
from django.db import models

from agents.models.agents import Agent


class Role(models.TextChoices):
    VIEWER = "viewer", "Viewer: reads"
    OPERATOR = "operator", "Operator: starts and stops runs"
    APPROVER = "approver", "Approver: decides requests"


class AgentRole(models.Model):
    """Gives the members of a group one role with one agent."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="roles")
    group = models.ForeignKey(Group, models.CASCADE, related_name="agent_roles")
    role = models.CharField(max_length=8, choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "group", "role"], name="one_row_a_role")]

    def __str__(self) -> str:
        return f"{self.group}: {self.role} of {self.agent}"


def hash_secret(secret: str) -> str:
    """Secrets are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class ApiToken(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name


class SignInLink(models.Model):
    """Signs one person in, once."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Sign-in link of {self.user}"
