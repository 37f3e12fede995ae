import pkgutil
from importlib import import_module
from typing import Any

from django.contrib.auth.decorators import login_required
from django.urls import include, path, re_path
from django.views.generic import TemplateView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from krebs_site.api import resources
from krebs_site.api.base import Endpoint, Resource
from krebs_site.api.chat import ChatCompletions, Models
from krebs_site.api.errors import failure
from krebs_site.api.mcp import McpEndpoint
from krebs_site.api.metrics import Metrics
from krebs_site.api.resources.calls import Tools
from krebs_site.api.resources.policies import SiteBaseline
from krebs_site.api.resources.replay import BaselineReplay
from krebs_site.api.schema import description


class Description(Endpoint):
    schema = None

    def get(self, request: Request) -> Response:
        return Response(description())


class NoSuchRoute(Endpoint):
    schema = None

    def http_method_not_allowed(self, request: Request, *args: Any, **kwargs: Any) -> Response:  # type: ignore[override]
        return failure(404, "There is no such route. REST routes end with a slash, and /api/v1/docs/ lists them.")


def resource_routes() -> list[Any]:
    for module in pkgutil.iter_modules(resources.__path__):
        import_module(f"{resources.__name__}.{module.name}")
    router = SimpleRouter()
    # The longest first, so that `memories/ID/notes` is not taken for an operation of `memories`.
    for resource in sorted(Resource.served, key=lambda each: -len(each.route)):
        router.register(resource.route, resource, basename=f"api-{resource.__name__.lower()}")
    return router.urls


urlpatterns = [
    path("api/v1/schema/", Description.as_view(), name="api-schema"),
    path("api/v1/docs/", login_required(TemplateView.as_view(template_name="api/docs.html")), name="api-docs"),
    path("api/v1/baseline/", SiteBaseline.as_view()),
    path("api/v1/baseline/replay/", BaselineReplay.as_view()),
    path("api/v1/tools/", Tools.as_view()),
    path("api/v1/", include(resource_routes())),
    re_path(r"^v1/models(?:/(?P<name>.+?))?/?$", Models.as_view()),
    re_path(r"^v1/chat/completions/?$", ChatCompletions.as_view()),
    re_path(r"^mcp/(?P<name>.+?)/?$", McpEndpoint.as_view()),
    re_path(r"^metrics/?$", Metrics.as_view()),
    re_path(r"^(?:api|v1|mcp)/", NoSuchRoute.as_view()),
]
