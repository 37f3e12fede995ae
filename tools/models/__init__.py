from tools.models import connections, mcp, secrets, stored_files, usage, workspaces

__all__ = ["connections", "mcp", "secrets", "stored_files", "usage", "workspaces"]
