"""A worker's hold on one run: a lease with a fencing number."""

import contextvars
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction

from agents import events
from agents.runtime.state import RunState
from agents.runtime.steps import Leash, Step
from memory import statements

# How long the loop's own work between two steps may take before the lease is left to lapse.
BETWEEN_STEPS = 60.0
# More transactions at once would only take the interpreter from each other while they hold locks.
PLACES = threading.Semaphore(2)
# Those who have the places may all be waiting for one lock.
LONGEST_WAIT_FOR_A_PLACE = 10.0

# The time-out ends the transaction of a frozen worker, whose lock would otherwise keep every successor out.
LOCK_RUN = """
    SELECT run.fence, run.revision, agent.revision, EXISTS (SELECT FROM tools_grant WHERE agent_id = agent.id),
           now() + make_interval(secs => %s), set_config('idle_in_transaction_session_timeout', %s, true)
    FROM agents_run run JOIN agents_agent agent ON agent.id = run.agent_id
    WHERE run.id = %s FOR NO KEY UPDATE OF run
"""


class LeaseLost(Exception):
    """The run is another worker's now, or soon will be. Write nothing more."""


@dataclass(frozen=True)
class Performed:
    step: Step
    # The value of `Run.recorded` when it began.
    number: int
    seconds: float
    outcome: Future
    # Why it was given up, when it has no outcome: timeout, cancel or handover.
    abandoned: str = ""


class Hold:
    def __init__(self, run_id: UUID, fence: int, claimed_at: float) -> None:
        self.run_id, self.fence = run_id, fence
        self.valid_until = claimed_at + settings.KREBS_LEASE_SECONDS
        # The heartbeat renews the lease only up to here, so a stuck run is found like a dead worker's.
        self.due_by = claimed_at + BETWEEN_STEPS
        # The worker is stopping: begin no further step.
        self.leaving = False
        self.state: RunState | None = None
        self.interruption = ""
        self.stirred = threading.Event()
        self.steps: SimpleQueue[Callable[[], None] | None] | None = None

    def still_held(self) -> bool:
        return self.interruption != "lost" and time.monotonic() < self.valid_until

    def interrupt(self, why: str) -> None:
        """Stop the step that is being performed: cancel, handover or lost."""
        if self.interruption != "lost":
            self.interruption = why
        self.stirred.set()

    @contextmanager
    def transaction(self) -> Iterator[RunState]:
        """The only way in which a worker writes a run. It checks the fence first."""
        connection.close()  # None is kept from the pool while this waits.
        has_place = PLACES.acquire(timeout=LONGEST_WAIT_FOR_A_PLACE)
        try:
            began = time.monotonic()
            with transaction.atomic(), statements.gathering():
                state = self.lock()
                status_before = state.run.status
                yield state
                events.save(state.run, status_before)
                state.bill.pay()
            self.valid_until = max(self.valid_until, began + settings.KREBS_LEASE_SECONDS)
        except BaseException:
            self.state = None
            raise
        finally:
            if has_place:
                PLACES.release()
            connection.close()

    def lock(self) -> RunState:
        lease = settings.KREBS_LEASE_SECONDS
        [row] = statements.query(LOCK_RUN, [lease, str(int(lease * 1000)), self.run_id])
        fence, revision, agent_revision, has_grants, lease_until, _ = row
        if fence != self.fence:
            raise LeaseLost
        if self.state is None:
            self.state = RunState(self.run_id)
        else:
            if revision != self.state.run.revision:
                self.state.read_changes()
            # A child is also bound by the agents above it, whose revisions were not read.
            if agent_revision != self.state.profile.agent.revision or self.state.run.parent_id:
                self.state.read_profile()
        self.state.has_grants = has_grants
        # The heartbeat passes over a locked row, and the row of a busy run is locked most of the time.
        self.state.run.lease_until = lease_until
        return self.state

    def release(self) -> None:
        """Lets the thread that performs its steps end."""
        if self.steps:
            self.steps.put(None)
        self.steps = None

    def hand_to_thread(self, work: Callable[[], None]) -> None:
        if not self.steps:
            self.steps = SimpleQueue()
            threading.Thread(target=work_through, args=[self.steps], name="step", daemon=True).start()
        self.steps.put(partial(contextvars.copy_context().run, work))

    def perform(self, step: Step, number: int) -> Performed:
        """Run the step in another thread, which leaves this one free to keep time and to interrupt it."""
        started, leash = time.monotonic(), Leash(self.still_held)
        self.due_by = started + step.timeout + step.grace + BETWEEN_STEPS
        outcome: Future[Any] = Future()
        finished = threading.Event()

        def perform() -> None:
            try:
                outcome.set_result(step.perform(leash))
            except BaseException as error:
                outcome.set_exception(error)
            finally:
                connection.close()
                finished.set()
                self.stirred.set()

        self.hand_to_thread(perform)
        while not (finished.is_set() or self.interruption) and self.stirred.wait(
            started + step.timeout - time.monotonic()
        ):
            self.stirred.clear()
        why = "" if finished.is_set() else self.interruption or "timeout"
        if why:
            leash.interrupted.set()
            self.release()  # The next step must not wait behind one that is given up.
            stopped = finished.wait(step.grace)
            # A tool that was cut short for no fault of its own, or that will not stop, is a case for recovery.
            if why == "lost" or (step.grace and (why == "handover" or not stopped)):
                raise LeaseLost
        self.due_by = time.monotonic() + BETWEEN_STEPS
        return Performed(step, number, time.monotonic() - started, outcome, "" if step.grace else why)


def work_through(steps: "SimpleQueue[Callable[[], None] | None]") -> None:
    while work := steps.get():
        work()
