"""A run's side of the ledger: who pays for its model calls, and what it does when the money is short."""

from datetime import timedelta

from django.utils import timezone

from agents.budget import reservations
from agents.budget.caps import Blocked, Payer, Wish, root_of
from agents.budget.prices import Price, find_price
from agents.budget.reservations import Ticket, Used
from agents.models import Run
from agents.profile import Profile
from agents.providers.base import Endpoint, Request
from agents.providers.catalogue import estimate_tokens

# A settlement wakes those who wait for it. This is for the wake-up that a crash loses.
LOOK_AGAIN = timedelta(seconds=15)
LOOK_AGAIN_TODAY = timedelta(minutes=15)


class Bill:
    def __init__(self, run: Run) -> None:
        self.root_id = root_of(run.parent_id)[0] if run.parent_id else run.id
        self.child_id = run.id if run.parent_id else None
        self.prices: dict[str, Price | None] = {}
        self.due: tuple[Ticket, Used] | None = None

    def reserve(self, profile: Profile, endpoint: Endpoint, model: str, request: Request) -> Ticket | Blocked:
        self.pay()
        while profile.parent:
            profile = profile.parent
        budget = getattr(profile.agent, "budget", None)
        payer = Payer(profile.agent.id, self.root_id, self.child_id, bool(budget and budget.capped))
        if model not in self.prices:
            self.prices[model] = find_price(endpoint, model)
        wish = Wish(model, self.prices[model], estimate_tokens(request).at_most, request.max_tokens)
        return reservations.reserve(payer, wish, request.timeout)

    def settle(self, ticket: Ticket, used: Used) -> None:
        """It is paid at the end of this transaction: the budget is shared, so its lock is the last to be taken."""
        self.due = (ticket, used)

    def pay(self) -> None:
        if self.due:
            reservations.settle(*self.due)
            self.due = None


def pause_for(blocked: Blocked) -> timedelta:
    if blocked.by == "others":
        return LOOK_AGAIN
    now = timezone.now()
    midnight = (now + timedelta(days=1)).replace(hour=0, minute=0, second=0, microsecond=0)
    return min(midnight - now, LOOK_AGAIN_TODAY)
