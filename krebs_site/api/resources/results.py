"""What a run delivered: its branch, its outputs, and who was sent them."""

from django.http import FileResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from agents.actions.branches import publish_branch
from agents.models import Branch, Notification, Output
from agents.notifications.reports import key_of
from krebs_site.api.base import operation
from krebs_site.api.resources.runs import Runs, RunSerializer
from krebs_site.downloads import output_file


class CommitSerializer(serializers.Serializer):
    id = serializers.CharField()
    subject = serializers.CharField(allow_blank=True)


class BranchSerializer(serializers.ModelSerializer):
    commits = CommitSerializer(many=True)

    class Meta:
        model = Branch
        fields = ["id", "name", "base", "base_branch", "uncommitted_files", "commits", "diff", "pull_request"]


class OutputSerializer(serializers.ModelSerializer):
    class Meta:
        model = Output
        fields = ["id", "path", "size"]


class DeliverySerializer(serializers.ModelSerializer):
    class Meta:
        model = Notification
        fields = ["id", "recipient", "status", "attempts", "error", "sent_at"]


@Runs.add_operation
@operation("get", answer=BranchSerializer)
def branch(self: Runs, request: Request, pk: str) -> Response:
    """The branch that it works on, as the last run there left it."""
    if found := self.get_object().branch:
        return Response(BranchSerializer(found).data)
    raise NotFound("This run has no branch of its own.")


@Runs.add_operation
@operation(status=201, answer=RunSerializer)
def publish(self: Runs, request: Request, pk: str) -> Response:
    """Ask to push its branch and open a pull request. The answer is the new run that waits for the approval."""
    return self.show(publish_branch(self.user, self.get_object()), 201)


@Runs.add_operation
@operation("get", answer=OutputSerializer(many=True))
def outputs(self: Runs, request: Request, pk: str) -> Response:
    """Its own copies of what its schedule expects, and its branch's patch."""
    return self.page(list(self.get_object().outputs.all()), OutputSerializer)


@Runs.add_operation
@extend_schema(
    operation_id="runs_outputs_download", parameters=[OpenApiParameter("output_id", OpenApiTypes.UUID, "path")]
)
@operation("get", answer=OpenApiTypes.BINARY, path="outputs/(?P<output_id>[^/]+)")
def output(self: Runs, request: Request, pk: str, output_id: str) -> FileResponse:
    """The file itself."""
    return output_file(get_object_or_404(self.get_object().outputs.all(), id=output_id))


@Runs.add_operation
@operation("get", answer=DeliverySerializer(many=True))
def deliveries(self: Runs, request: Request, pk: str) -> Response:
    """What became of its report, for each recipient."""
    run = self.get_object()
    return self.page(list(run.notifications.filter(key=key_of(run)).order_by("recipient")), DeliverySerializer)
