from tools.admin import connections, mcp, secrets
from tools.admin.grants import offer_agents

__all__ = ["connections", "mcp", "offer_agents", "secrets"]
