from tools.admin import connections, secrets
from tools.admin.grants import offer_agents

__all__ = ["connections", "offer_agents", "secrets"]
