"""A worker process: it claims runs, drives each in a thread, and keeps their leases alive."""

import logging
import threading
import time
import uuid

from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection
from django.db.models.functions import Now

from agents.logs import current_run
from agents.models import Process, Run
from agents.runtime import health
from agents.runtime.claims import claim
from agents.runtime.hold import Hold, LeaseLost
from agents.runtime.loop import drive
from agents.telemetry import within_run
from memory.statements import query

logger = logging.getLogger(__name__)

# Often enough that Stop feels immediate.
BEAT_SECONDS = 0.4
RENEWALS_A_LEASE = 5


class Worker:
    def __init__(self) -> None:
        self.id = uuid.uuid4()
        self.holds: set[Hold] = set()
        self.stopping = False
        self.stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self.keep_beating, name="heartbeat", daemon=True).start()

    def work(self) -> None:
        """Drive runs in this thread until there is none to claim."""
        try:
            while not self.stopping and (hold := claim(self.id)):
                self.drive(hold)
        except (DatabaseError, InterfaceError) as error:
            logger.warning("No run could be claimed: %s", error)
        finally:
            connection.close()

    def drive(self, hold: Hold) -> None:
        self.holds.add(hold)
        token = current_run.set(str(hold.run_id))
        try:
            with within_run(hold.run_id):
                drive(hold)
        except Exception as error:
            logger.warning("Leaving the run to a successor", exc_info=not isinstance(error, LeaseLost))
            Run.objects.filter(id=hold.run_id, fence=hold.fence, holder=self.id).update(lease_until=Now())
        finally:
            hold.release()
            self.holds.discard(hold)
            current_run.reset(token)

    def stop(self) -> None:
        """Hand every run over: at the end of its step if that comes soon, else by interrupting it."""
        self.stopping = True
        self.hand_over(settings.KREBS_HANDOVER_SECONDS, interrupt=False)
        self.hand_over(10, interrupt=True)
        self.stopped.set()
        health.withdraw(self.id)

    def hand_over(self, seconds: float, *, interrupt: bool) -> None:
        deadline = time.monotonic() + seconds
        while self.holds and time.monotonic() < deadline:
            for hold in self.holds.copy():
                hold.leaving = True
                if interrupt:
                    hold.interrupt("handover")
            time.sleep(0.05)

    def keep_beating(self) -> None:
        presence = health.Presence(self.id, Process.Role.WORKER)
        while True:
            try:
                presence.refresh()
                self.beat()
            except (DatabaseError, InterfaceError) as error:
                logger.warning("The heartbeat did not reach the database: %s", error)
            finally:
                connection.close()
            if self.stopped.wait(BEAT_SECONDS):
                return

    def beat(self) -> None:
        holds, now = self.holds.copy(), time.monotonic()
        if not holds:
            return
        requests = {(run, fence): asked for run, fence, asked in query(HELD, [self.id])}
        for hold in holds:
            requested = requests.get((hold.run_id, hold.fence))
            if requested is None:
                hold.interrupt("lost")
            elif requested == Run.Request.CANCEL:
                hold.interrupt("cancel")
        lease = settings.KREBS_LEASE_SECONDS
        due = [h for h in holds if now < h.due_by and h.valid_until - now < lease - lease / RENEWALS_A_LEASE]
        if due:
            self.renew(due)

    def renew(self, holds: list[Hold]) -> None:
        """A row that is locked just now is skipped, and renewed at the next beat."""
        asked_at = time.monotonic()
        renewed = set(query(RENEW, [settings.KREBS_LEASE_SECONDS, self.id, [hold.run_id for hold in holds]]))
        for hold in holds:
            if (hold.run_id, hold.fence) in renewed:
                hold.valid_until = asked_at + settings.KREBS_LEASE_SECONDS


HELD = "SELECT id, fence, requested FROM agents_run WHERE holder = %s"
# One statement, so that a worker which freezes here holds no lock.
RENEW = """
    UPDATE agents_run SET lease_until = now() + make_interval(secs => %s)
    WHERE id IN (SELECT id FROM agents_run WHERE holder = %s AND id = ANY(%s) FOR NO KEY UPDATE SKIP LOCKED)
    RETURNING id, fence
"""

this_process = Worker()
start, work, stop = this_process.start, this_process.work, this_process.stop
