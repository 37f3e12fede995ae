"""Who may do what."""

from django.contrib.auth.models import AnonymousUser, User
from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import OuterRef, Q, QuerySet

from agents.errors import Forbidden
from agents.models import Agent, AgentRole, Role, Run

# None is Krebs itself: the scheduler, a worker, or a command on the server.
Actor = User | None
Visitor = User | AnonymousUser


def name_of(actor: Actor) -> str:
    return actor.username if actor else "Krebs"


def is_administrator(user: Visitor | None) -> bool:
    return user is None or (user.is_active and user.is_superuser)


def reads_everything(user: Visitor | None) -> bool:
    """Administrators, and auditors: those who may view the audit trail."""
    return user is None or user.has_perm("agents.view_auditentry")


def agents_for(user: Visitor | None, role: str = Role.VIEWER) -> QuerySet[Agent]:
    """The agents with which someone has a role. An owner has all three, and every role reads."""
    if is_administrator(user) or (role == Role.VIEWER and reads_everything(user)):
        return Agent.objects.all()
    if not isinstance(user, User) or not user.is_active:
        return Agent.objects.none()
    roles = AgentRole.objects.filter(group__user=user)
    if role != Role.VIEWER:
        roles = roles.filter(role=role)
    return Agent.objects.filter(Q(owner=user) | Q(id__in=roles.values("agent")))


def has_role(user: Visitor | None, role: str, agent: Agent) -> bool:
    return is_administrator(user) or agents_for(user, role).filter(id=agent.id).exists()


def require_role(actor: Actor, role: str, agent: Agent) -> None:
    if not has_role(actor, role, agent):
        raise Forbidden(f"This needs the {role} role with {agent.name}. Ask an administrator for it.")


def may_change(user: Visitor | None, agent: Agent) -> bool:
    return is_administrator(user) or (isinstance(user, User) and user.is_active and agent.owner_id == user.id)


def require_owner(actor: Actor, agent: Agent) -> None:
    if not may_change(actor, agent):
        raise Forbidden(f"Only its owner and administrators may change {agent.name}.")


def require_administrator(actor: Actor, to: str) -> None:
    if not is_administrator(actor):
        raise Forbidden(f"Only administrators may {to}.")


def require_auditor(actor: Actor, to: str) -> None:
    if not reads_everything(actor):
        raise Forbidden(f"Only administrators and auditors may {to}.")


def require_creator(actor: Actor) -> None:
    if actor and not actor.has_perm("agents.add_agent"):
        raise Forbidden("You may not create agents. Ask an administrator.")


def with_live_statuses(agents: QuerySet[Agent]) -> QuerySet[Agent]:
    """Lets `shown_state` be read on a whole list with no further query."""
    live = Run.objects.filter(agent=OuterRef("id"), finished_at=None).values("status").distinct()
    return agents.annotate(live_statuses=ArraySubquery(live))  # type: ignore[no-redef]
