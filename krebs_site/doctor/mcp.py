from collections.abc import Iterator

from krebs_site.doctor import Finding
from tools.models.mcp import McpServer


def check() -> Iterator[Finding]:
    for server in McpServer.objects.filter(enabled=True).exclude(problem=""):
        detail = f"{server}: {server.problem.splitlines()[0]}"
        yield Finding("MCP server", detail, "Mend it under MCP servers in the admin, and fetch its tools.", True)
