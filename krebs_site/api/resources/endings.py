"""Ending and recalling an agent, and the hall of fame."""

from django.db.models import QuerySet
from django_filters import rest_framework as filters
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from agents.actions import endings
from agents.budget import reports
from agents.models import Ending, EndReason
from krebs_site.api.base import Resource, operation
from krebs_site.api.fields import Input, Money
from krebs_site.api.resources.agents import Agents


class TerminationSerializer(Input):
    reason = serializers.ChoiceField(EndReason.choices)
    save_to_history = serializers.BooleanField(
        required=False, allow_null=True, help_text="Enter it in the hall of fame. By default only a hero is."
    )
    recallable = serializers.BooleanField(
        required=False, allow_null=True, help_text="With the reason `manual`: retire it, and do not end it for good."
    )


class TerminatedSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    state = serializers.CharField(help_text="`stopping` while a worker has not yet let go of one of its runs.")
    reclaimed = Money()


@Agents.add_operation
@operation(body=TerminationSerializer, answer=TerminatedSerializer)
def terminate(self: Agents, request: Request, pk: str) -> Response:
    """Cancel its runs and return all that is unspent to its pool. A repeat moves nothing, and answers the same."""
    agent = self.get_object()
    reclaimed = endings.terminate_agent(agent, actor=self.user, **self.read(TerminationSerializer))
    agent.refresh_from_db(fields=["state"])
    return Response(TerminatedSerializer({"id": agent.id, "state": agent.state, "reclaimed": reclaimed}).data)


class RecallSerializer(Input):
    allowance = Money(required=False, allow_null=True, help_text="Else the allowance that it had.")


@Agents.add_operation
@operation(body=RecallSerializer)
def recall(self: Agents, request: Request, pk: str) -> Response:
    """Bring a retired or stopped agent back, with its memory."""
    return self.apply(endings.recall_agent, **self.read(RecallSerializer))


class EndingSerializer(serializers.ModelSerializer):
    name = serializers.CharField(source="agent.name")
    reclaimed = Money(allow_null=True)

    class Meta:
        model = Ending
        fields = [
            *("id", "agent", "name", "reason", "recallable", "in_hall_of_fame", "reclaimed", "record"),
            *("configuration", "actor", "created_at", "finished_at", "recalled_at"),
        ]


class EndingFilter(filters.FilterSet):
    agent = filters.UUIDFilter()
    reason = filters.ChoiceFilter(choices=EndReason.choices)
    recallable = filters.BooleanFilter()
    in_hall_of_fame = filters.BooleanFilter()


class SuccessorSerializer(Input):
    name = serializers.CharField()
    allowance = Money(required=False, allow_null=True, help_text="Else it is uncapped.")
    keep_memory = serializers.BooleanField(required=False, help_text="Else it gets a new one.")


class StartedSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    state = serializers.CharField()
    memory = serializers.UUIDField(source="memory_id")


class Endings(mixins.ListModelMixin, mixins.RetrieveModelMixin, Resource):
    """How agents ended, heroes first. With `in_hall_of_fame=true` it is the hall of fame."""

    route = "endings"
    serializer_class = EndingSerializer
    filterset_class = EndingFilter

    def get_queryset(self) -> QuerySet[Ending]:
        return reports.endings_for(self.user)

    @operation(body=SuccessorSerializer, answer=StartedSerializer, status=201)
    def successor(self, request: Request, pk: str) -> Response:
        """Start a new agent with this one's configuration."""
        agent = endings.start_successor(self.user, self.get_object(), **self.read(SuccessorSerializer))
        return Response(StartedSerializer(agent).data, 201)
