"""Whether a model call fits under its payer's allowance, cap for a day and cap for a run."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal
from uuid import UUID

from django.utils import timezone

from agents.announcements import announce_change
from agents.budget.money import dollars
from agents.budget.prices import Price, Rates
from agents.models import Budget, Run
from agents.signals import budget_emptied
from memory.statements import query

# A reply that must be shorter than this is not worth the price of its input.
FEWEST_OUTPUT_TOKENS = 256

LOCK_BUDGET = """
    SELECT CASE WHEN allowance IS NOT NULL THEN unspent END,
           day_cap - CASE WHEN day = %s THEN spent_that_day ELSE 0 END, run_cap
    FROM agents_budget WHERE agent_id = %s FOR NO KEY UPDATE
"""
# A statement of its own, because only one that begins after the lock sees what the last holder wrote.
CLAIMED = """
    SELECT coalesce(sum(amount) FILTER (WHERE funded), 0), coalesce(sum(amount), 0),
           coalesce(sum(amount) FILTER (WHERE run_id = %(run)s), 0),
           (SELECT coalesce(sum(amount), 0) FROM agents_ledgerentry WHERE %(run_is_capped)s AND run_id = %(run)s)
    FROM agents_reservation WHERE agent_id = %(agent)s
"""

Obstacle = Literal["price", "run", "allowance", "day", "others"]


@dataclass(frozen=True)
class Payer:
    """The agent of a family's root run pays for all of it. With no agent, the site does."""

    agent_id: UUID | None = None
    run_id: UUID | None = None
    child_id: UUID | None = None
    capped: bool = False


@dataclass(frozen=True)
class Wish:
    model: str
    price: Price | None
    # At most.
    input_tokens: int
    max_tokens: int


@dataclass(frozen=True)
class Blocked:
    by: Obstacle
    message: str


def root_of(run_id: UUID) -> tuple[UUID, UUID]:
    """The first run of a family, and its agent."""
    parent_id, agent_id = Run.objects.values_list("parent", "agent").get(id=run_id)
    return root_of(parent_id) if parent_id else (run_id, agent_id)


def fit(payer: Payer, wish: Wish, rates: Rates | None) -> tuple[int, bool] | Blocked:
    """The most tokens that the reply may have, and whether an allowance pays. It leaves the budget locked."""
    if rates is None:
        return Blocked(
            "price",
            f"{wish.model} has no known price, so an agent with a budget cannot use it. "
            "An administrator can set one under Model prices in the admin (0 for a model that is free).",
        )
    [(unspent, left_today, run_cap)] = query(LOCK_BUDGET, [timezone.now().date(), payer.agent_id])
    whose = {"agent": payer.agent_id, "run": payer.run_id, "run_is_capped": run_cap is not None}
    [(held_of_allowance, held_today, held_by_run, spent_by_run)] = query(CLAIMED, whose)
    limits: list[tuple[Obstacle, Decimal, Decimal]] = [
        ("run", None if run_cap is None else run_cap - spent_by_run, held_by_run),  # type: ignore[list-item]
        ("allowance", unspent, held_of_allowance),
        ("day", left_today, held_today),
    ]
    limits = [limit for limit in limits if limit[1] is not None]
    most = rates.worst_case(wish.input_tokens, wish.max_tokens)
    if not most or all(most <= left - held for _, left, held in limits):
        return wish.max_tokens, unspent is not None
    least = rates.worst_case(wish.input_tokens, min(wish.max_tokens, FEWEST_OUTPUT_TOKENS))
    for obstacle, left, _ in limits:
        if left < least:
            return block(payer, obstacle, max(left, Decimal(0)), least)
    # What others hold mostly comes back, so waiting is better than a shortened reply.
    if any(held and most > left - held for _, left, held in limits):
        Budget.objects.filter(agent=payer.agent_id).update(awaited=True)
        return Blocked("others", "Other calls have reserved what is left of the budget.")
    room = min(left - held for _, left, held in limits)
    return rates.output_within(room, wish.input_tokens), unspent is not None


def block(payer: Payer, obstacle: Obstacle, left: Decimal, needed: Decimal) -> Blocked:
    """The owner is told once each time that the money runs out."""
    budget = Budget.objects.select_related("agent").get(agent=payer.agent_id)
    gap = f"the next model call may cost {dollars(needed)}, and {dollars(left)} is left"
    if obstacle == "run":
        return Blocked(obstacle, f"The run reached its cap of {dollars(budget.run_cap)} (run_cap): {gap}.")
    if obstacle == "allowance":
        message, is_news = f"{budget.agent} is out of money: {gap}. Top it up to go on.", not budget.empty_since
        budget.empty_since = budget.empty_since or timezone.now()
    else:
        message = f"{budget.agent} reached its cap for today: {gap}. It goes on at midnight UTC."
        is_news, budget.full_day = not budget.full_today, timezone.now().date()
    if is_news:
        budget.save(update_fields=["empty_since", "full_day"])
        budget_emptied.send(Budget, budget=budget, reason=message)
        announce_change("agents", budget.agent_id)
    return Blocked(obstacle, message)
