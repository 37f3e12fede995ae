"""/mcp/AGENT/ checks the caller as REST does, and then hands the request to the MCP SDK."""

from asgiref.sync import async_to_sync
from django.http import HttpResponse
from rest_framework.request import Request

from agents.access import require_role
from agents.models import Role
from krebs_site.api.base import ProtocolEndpoint


class McpEndpoint(ProtocolEndpoint):
    def post(self, request: Request, name: str) -> HttpResponse:
        from krebs_site.api.mcp_server import AgentServer  # The SDK takes a second to import.

        agent = self.agent_named(name)
        require_role(self.user, Role.OPERATOR, agent)
        server = AgentServer(self.user, agent, self.credential_for_waiting())
        return async_to_sync(server.answer)(request.headers, request.data)
