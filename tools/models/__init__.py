from tools.models import connections, secrets, snapshots, stored_files, usage, workspaces

__all__ = ["connections", "secrets", "snapshots", "stored_files", "usage", "workspaces"]
