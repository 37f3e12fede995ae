"""What programs talk to: REST, the event socket, the OpenAI-compatible endpoint and the MCP server."""
