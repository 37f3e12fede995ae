"""What every model call of a run shares: limits, money, usage, and what happens when the provider fails."""

import random
from dataclasses import replace
from datetime import timedelta

from django.utils import timezone

from agents.budget.caps import Blocked
from agents.budget.reservations import used_by_failure
from agents.events import emit
from agents.lifecycle import RunStatus
from agents.model_access import provider_at
from agents.providers.base import Fault, ProviderError, Reply, Request, Stop
from agents.providers.catalogue import estimate_tokens, max_output_tokens
from agents.runtime import limits
from agents.runtime.billing import next_look
from agents.runtime.state import RunState
from agents.runtime.steps import End, Leash, Rest, Step, failure

LONGEST_RETRY_AFTER = 24 * 3600


class Abandoned(Exception):
    """Closes the stream of a reply that nobody waits for any more."""


class ModelCall(Step[Reply | ProviderError]):
    """A subclass says which model is asked what, and what becomes of the reply."""

    status = RunStatus.THINKING
    cause = "calling the model"
    is_progress = True
    # A reply that was cut off is of use, because the model can be told to go on.
    can_be_continued = False

    def model_for(self, state: RunState) -> str:
        return state.model

    def compose(self, state: RunState) -> Request:
        """The request. Its model's name and its time-out are filled in afterwards."""
        raise NotImplementedError

    def receive(self, state: RunState, reply: Reply) -> Rest | End | None:
        raise NotImplementedError

    def on_delta(self, kind: str, text: str) -> None:
        """Called with each piece of the reply."""

    def begin(self, state: RunState) -> Rest | End | None:
        self.model = self.model_for(state)
        try:
            self.endpoint = state.endpoint(self.model)
        except ProviderError as error:
            return self.fail(state, error)
        request, name = self.compose(state), self.model.partition("/")[2]
        max_tokens = min(request.max_tokens, max_output_tokens(self.endpoint.kind, name))
        if (tokens_left := limits.tokens_left(state)) is not None:
            max_tokens = min(max_tokens, tokens_left - estimate_tokens(request).likely)
            if max_tokens < 1:
                return limits.out_of_tokens(state)
        self.timeout = limits.seconds_left(state, state.profile.behavior.model_timeout)
        self.request = replace(request, model=name, max_tokens=max_tokens, timeout=self.timeout)
        ticket = state.bill.reserve(state.profile, self.endpoint, self.model, self.request)
        if isinstance(ticket, Blocked):
            return for_want_of_money(ticket)
        self.ticket = ticket
        if ticket.max_tokens < max_tokens:
            self.request = replace(self.request, max_tokens=ticket.max_tokens)
        return None

    def perform(self, leash: Leash) -> Reply | ProviderError:
        def on_delta(kind: str, text: str) -> None:
            if leash.interrupted.is_set():
                raise Abandoned
            self.on_delta(kind, text)

        try:
            return provider_at(self.endpoint).complete(self.request, on_delta)
        except ProviderError as error:
            return error

    def record(self, state: RunState, outcome: Reply | ProviderError) -> Rest | End | None:
        if isinstance(outcome, ProviderError):
            state.bill.settle(self.ticket, used_by_failure(outcome))
            return self.fail(state, outcome)
        state.bill.settle(self.ticket, outcome.usage)
        run = state.run
        run.failed_attempts = 0
        run.input_tokens += outcome.usage.input_tokens
        run.output_tokens += outcome.usage.output_tokens
        if outcome.stop == Stop.MAX_TOKENS and not (self.ticket.fit.whole or self.can_be_continued):
            return None  # Only the money cut it off. It is asked for again, which waits for more or ends the run.
        return self.receive(state, outcome)

    def abandon(self, state: RunState, why: str) -> Rest | End | None:
        state.bill.settle(self.ticket, "unknown")
        if why != "timeout" or limits.out_of_time(state):
            return None
        message = f"{self.model} gave no whole reply within {self.timeout:g} s (model_timeout)."
        return self.fail(state, ProviderError(Fault.TIMEOUT, message, began=True))

    def fail(self, state: RunState, error: ProviderError) -> Rest | End | None:
        """Try again later, or at once with the fallback model, or give up. A run that backs off holds no worker."""
        run, behavior = state.run, state.profile.behavior
        if error.fault not in behavior.retry_on:
            return self.give_up(state, str(error))
        run.failed_attempts += 1
        if run.failed_attempts < behavior.retry_attempts:
            backoff = min(behavior.retry_backoff * 2 ** min(run.failed_attempts - 1, 30), behavior.retry_max_backoff)
            delay = max(backoff * random.uniform(1, 1.25), min(error.retry_after or 0, LONGEST_RETRY_AFTER))
            emit(
                run,
                "model_retry",
                model=self.model,
                attempt=run.failed_attempts,
                delay=round(delay, 2),
                error=str(error),
            )
            return Rest("provider", str(error), timezone.now() + timedelta(seconds=delay), RunStatus.QUEUED)
        attempts, run.failed_attempts = run.failed_attempts, 0
        if behavior.fallback_model and not run.on_fallback:
            run.on_fallback = True
            emit(run, "model_fallback", model=behavior.fallback_model, error=str(error))
            return Rest("provider", f"changing to {behavior.fallback_model}", timezone.now(), RunStatus.QUEUED)
        return self.give_up(state, f"{error} It was tried {attempts} times." if attempts > 1 else str(error))

    def give_up(self, state: RunState, error: str) -> End | None:
        return failure(error)


def for_want_of_money(blocked: Blocked) -> Rest | End:
    if blocked.by in ("price", "run"):
        return failure(blocked.message)
    if blocked.by == "allowance":
        return Rest("budget", blocked.message, status=RunStatus.PAUSED)
    return Rest("budget", blocked.message, next_look(blocked))


def side_model(state: RunState) -> str:
    """The model for summaries, plans and checks."""
    return state.model if state.run.on_fallback else state.profile.behavior.side_model or state.model
