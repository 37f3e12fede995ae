"""Joins secrets and database connections, which know no agents, to the agents and the audit trail."""

from typing import Any
from uuid import UUID

from django.db import models

from agents import audit
from agents.access import Actor
from agents.models import Agent
from tools.admin import offer_agents
from tools.signals import credential_changed


def connect() -> None:
    offer_agents(lambda: Agent.objects.order_by("name").values_list("id", "name"))
    credential_changed.connect(_record)


def _record(
    actor: Actor, action: str, subject: models.Model, before: Any, after: Any, agent_id: UUID | None = None, **_: Any
) -> None:
    agent = Agent.objects.filter(id=agent_id).first() if agent_id else None
    audit.record(actor, action, subject, before, after, agent=agent)
