"""The runs that came of a run."""

from uuid import UUID

from django.db.models import Q

from agents.models import Run


def family_of(run_id: UUID, *, with_undos: bool = False) -> list[UUID]:
    """A run and all its descendants."""
    family, generation = [run_id], [run_id]
    while generation:
        below = Q(parent__in=generation) | Q(undoes__in=generation) if with_undos else Q(parent__in=generation)
        generation = list(Run.objects.filter(below).values_list("id", flat=True))
        family += generation
    return family
