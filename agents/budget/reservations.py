"""Reserving the worst case of a model call, and settling it. Both run in the caller's transaction.

They are part of every step, so they are written in SQL: one statement each, and no shared row, where no cap binds.
"""

from dataclasses import astuple, dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from agents.budget.caps import Blocked, Payer, Wish, fit
from agents.budget.money import ZERO
from agents.budget.prices import Price
from agents.budget.waking import wake_waiting_runs
from agents.commits import after_commit
from agents.models import LedgerEntry, Reservation
from agents.providers.base import ProviderError, Usage
from memory.statements import query

# How long after a call's time-out its caller may still come back with the count.
GRACE = timedelta(minutes=5)
MOST_TOKENS = 2**31 - 1

RESERVE = """
    INSERT INTO agents_reservation (agent_id, run_id, child_id, model, amount, priced, capped, funded, expires_at)
    VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s) RETURNING id
"""
# Only one transaction can delete the row, so a call is settled once.
SETTLE = """
    WITH call AS (DELETE FROM agents_reservation WHERE id = %s RETURNING *)
    INSERT INTO agents_ledgerentry (created_at, kind, agent_id, run_id, child_id, model, reserved, amount, basis,
                                    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens)
    SELECT %s, CASE WHEN funded THEN 'spend' ELSE 'uncapped' END, agent_id, run_id, child_id, model, amount,
           CASE WHEN funded THEN %s ELSE %s END, CASE WHEN priced THEN %s ELSE 'unpriced' END, %s, %s, %s, %s
    FROM call RETURNING id, kind
"""
LOCK_BUDGET = "SELECT unspent, awaited FROM agents_budget WHERE agent_id = %s FOR NO KEY UPDATE"
CHARGE = """
    UPDATE agents_budget SET unspent = unspent - %(paid)s, awaited = false, day = %(day)s,
        spent_that_day = %(cost)s + CASE WHEN day = %(day)s THEN spent_that_day ELSE 0 END
    WHERE agent_id = %(agent)s
"""

# What a call used. Unknown when it was cut off, and nothing when the provider turned it away.
Used = Usage | Literal["unknown", "nothing"]


@dataclass(frozen=True)
class Ticket:
    """An open reservation, in the hands of the one who makes the call."""

    id: int
    amount: Decimal
    # The agent whose budget must follow the settlement, if any cap binds.
    capped_agent_id: UUID | None
    price: Price | None = None
    max_tokens: int = 0


def reserve(payer: Payer, wish: Wish, seconds: float) -> Ticket | Blocked:
    rates = wish.price.at(wish.input_tokens) if wish.price else None
    max_tokens, funded = wish.max_tokens, False
    if payer.capped:
        if isinstance(fitted := fit(payer, wish, rates), Blocked):
            return fitted
        max_tokens, funded = fitted
    amount = rates.worst_case(wish.input_tokens, max_tokens) if rates else ZERO
    expires_at = timezone.now() + timedelta(seconds=seconds) + GRACE
    whose = [payer.agent_id, payer.run_id, payer.child_id]
    [(number,)] = query(RESERVE, [*whose, wish.model[:200], amount, bool(rates), payer.capped, funded, expires_at])
    return Ticket(number, amount, payer.agent_id if payer.capped else None, wish.price, max_tokens)


def used_by_failure(error: ProviderError) -> Used:
    return "unknown" if error.began else "nothing"


def settle(ticket: Ticket, used: Used) -> None:
    """Safe to repeat, and to race with a sweep."""
    now = timezone.now()
    if not (agent_id := ticket.capped_agent_id):
        enter(ticket, used, now, ZERO)
        return
    [(unspent, awaited)] = query(LOCK_BUDGET, [agent_id])
    cost, paid = enter(ticket, used, now, unspent)
    query(CHARGE, {"agent": agent_id, "paid": paid, "cost": cost, "day": now.date()})
    if awaited:
        after_commit(wake_waiting_runs, agent_id)


def enter(ticket: Ticket, used: Used, now: datetime, unspent: Decimal) -> tuple[Decimal, Decimal]:
    """Turn the reservation into an entry. Returns the cost, and how much of it the allowance paid."""
    if used == "nothing":
        Reservation.objects.filter(id=ticket.id).delete()
        return ZERO, ZERO
    if isinstance(used, Usage):
        usage, basis = Usage(*(min(max(count, 0), MOST_TOKENS) for count in astuple(used))), ""
        cost = ticket.price.at(usage.input_tokens).cost(usage) if ticket.price else ZERO
    else:
        usage, basis, cost = Usage(), "reservation", ticket.amount
    paid = min(cost, unspent)
    entered = query(SETTLE, [ticket.id, now, paid, cost, basis, *astuple(usage)])
    if not entered:
        return ZERO, ZERO
    [(entry_id, kind)] = entered
    if kind != LedgerEntry.Kind.SPEND:
        return cost, ZERO
    if paid < cost:
        # The provider counted more than the request could have used. That is still money spent.
        call = LedgerEntry.objects.values("agent_id", "run_id", "child_id", "model").get(id=entry_id)
        LedgerEntry.objects.create(kind=LedgerEntry.Kind.OVERRUN, amount=cost - paid, **call)
    return cost, paid


def settle_lost(reservations: QuerySet[Reservation]) -> None:
    """Nobody will say what these calls used, and the provider may bill them in full."""
    for lost in reservations.order_by("id"):
        with transaction.atomic():
            settle(Ticket(lost.id, lost.amount, lost.agent_id if lost.capped else None), "unknown")


def settle_calls_of(run_id: UUID) -> None:
    """For a run that has lost its worker."""
    settle_lost(Reservation.objects.filter(run_id=run_id, child_id=None) | Reservation.objects.filter(child_id=run_id))


def settle_expired() -> None:
    settle_lost(Reservation.objects.filter(expires_at__lte=timezone.now()))
