"""Telling the audit trail and the agents that a server or its tools changed."""

from typing import Any

from tools.models.mcp import McpServer, McpTool
from tools.signals import mcp_server_changed


def risks_of(server: McpServer) -> dict[str, str]:
    return {tool.name: tool.risk if tool.enabled else "off" for tool in McpTool.objects.filter(server=server)}


def announce(actor: Any, verb: str, server: McpServer, before: Any = None, after: Any = None) -> None:
    mcp_server_changed.send(
        McpServer, actor=actor, action=f"mcp_server.{verb}", subject=server, before=before, after=after
    )
