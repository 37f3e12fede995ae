"""The `krebs` command. Each public module here holds one subcommand, named `command`."""

import os
import pkgutil
from importlib import import_module
from typing import Any

import click
from django.core.exceptions import ImproperlyConfigured

from krebs_site.launcher import LaunchError
from krebs_site.launcher.imports import require_own_packages


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> Any:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "krebs_site.settings")
        try:
            require_own_packages()
            return super().invoke(ctx)
        except (LaunchError, ImproperlyConfigured) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands)
@click.version_option(package_name="krebs")
def main() -> None:
    """Run LLM agents on real work without handing them the keys."""
