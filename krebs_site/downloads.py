"""A run's output as a download, for pages and REST alike."""

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from agents.models import Output


def as_download(output: Output) -> HttpResponse:
    """Never shown in place: an agent wrote it."""
    headers = {"Content-Disposition": content_disposition_header(True, output.name)}
    return HttpResponse(bytes(output.content), content_type="application/octet-stream", headers=headers)
