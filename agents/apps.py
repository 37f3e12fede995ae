from django.apps import AppConfig


class AgentsConfig(AppConfig):
    name = "agents"

    def ready(self) -> None:
        from agents import credentials
        from tools import registry

        registry.discover("agents.tools")
        credentials.connect()
