"""People rate what an agent did, and its memory learns from that."""

from django.db import transaction

from agents.access import Actor, require_role
from agents.errors import Conflict, Invalid
from agents.learning.lessons import learn_from_rating
from agents.models import Execution, Role, Run
from memory.storable import storable_text

MAX_NOTE_LENGTH = 5000


def rate_run(actor: Actor, run: Run, rating: int, note: str = "") -> Run:
    require_role(actor, Role.OPERATOR, run.agent)
    if not run.finished:
        raise Conflict("A run can be rated once it has finished.")
    rate(run, rating, note)
    return run


def rate_execution(actor: Actor, execution: Execution, rating: int, note: str = "") -> Execution:
    require_role(actor, Role.OPERATOR, execution.agent)
    if execution.status in (Execution.Status.PENDING, Execution.Status.RUNNING):
        raise Conflict("A call can be rated once it has ended.")
    rate(execution, rating, note)
    return execution


@transaction.atomic
def rate(subject: Run | Execution, rating: int, note: str) -> None:
    if rating not in range(1, 6):
        raise Invalid("A rating is a whole number from 1 to 5.", field="rating")
    if len(note) > MAX_NOTE_LENGTH:
        raise Invalid(f"A rating's note may hold at most {MAX_NOTE_LENGTH:,} characters.", field="note")
    subject.rating, subject.rating_note = rating, storable_text(note).strip()
    subject.save(update_fields=["rating", "rating_note"])
    learn_from_rating(subject, rating, subject.rating_note)
