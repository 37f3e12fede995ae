from tools.models import connections, secrets, stored_files, usage, workspaces

__all__ = ["connections", "secrets", "stored_files", "usage", "workspaces"]
