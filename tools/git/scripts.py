"""Runs Krebs's own git scripts in the agent's sandbox, with no network and no secrets."""

from collections.abc import Sequence
from dataclasses import replace

from tools.context import ToolContext
from tools.results import ToolError
from tools.sandbox import run_command
from tools.sandbox.settings import Mount

# Without the programs and the settings that the agent keeps in its home.
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "GIT_CONFIG_GLOBAL": "/dev/null"}


def run_script(
    context: ToolContext, script: str, arguments: Sequence[str], mounts: Sequence[Mount], *, read_only: bool
) -> None:
    sandbox = context.sandbox.model_copy(update={"network": context.sandbox.kind == "none", "packages": ()})
    bare = replace(context, secrets={}, backend={}, sandbox=sandbox, on_output=lambda text: None)
    argv = ["/bin/bash", "-euo", "pipefail", "-c", script, "git", *arguments]
    completed = run_command(bare, argv, env=ENVIRONMENT, extra_mounts=mounts, read_only=read_only)
    if not completed.success:
        raise ToolError((completed.ended or completed.output).strip()[-2000:])
