"""The tools of outside MCP servers. The SDK is slow to import, so only `client` and its transports do."""
