"""What one command sees: its mounts and its environment."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tools.results import ToolError
from tools.sandbox import git, interpreters
from tools.sandbox.areas import areas_of, outermost_first, private_paths
from tools.sandbox.folders import job_folders
from tools.sandbox.interpreters import read_only
from tools.sandbox.plan import INSIDE, Access, Plan
from tools.sandbox.settings import Mount, RehearsalSettings

if TYPE_CHECKING:
    from tools.context import ToolContext

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
# The rest of /etc holds passwords and keys.
SYSTEM = (
    *("usr", "bin", "sbin", "lib", "lib32", "lib64", "etc/alternatives", "etc/ld.so.cache", "etc/fonts"),
    *("etc/ssl/certs", "etc/ssl/openssl.cnf", "etc/pki/tls/certs", "etc/pki/ca-trust", "etc/ca-certificates"),
    *("etc/os-release", "etc/services", "etc/mime.types", "etc/java-*"),
)
ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "EDITOR": "false",
    "TMPDIR": "/tmp",
    "USER": "agent",
    "MPLBACKEND": "Agg",
    "PYTHONUNBUFFERED": "1",
    "PIP_NO_INPUT": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_update_notifier": "false",
}


def workspace_path(context: ToolContext) -> Path:
    """Where commands find the workspace."""
    if isinstance(context.sandbox, RehearsalSettings):
        return Path(context.sandbox.stands_for)
    return context.workspace.resolve()


def lay_out(
    context: ToolContext, folder: Path, extra_mounts: Sequence[Mount], *, writable: bool
) -> tuple[Plan, dict[str, str]]:
    if not context.workspace.is_dir():
        raise ToolError(f"The workspace {context.workspace} does not exist. An administrator must restore it.")
    private, root, home = private_paths(), workspace_path(context), context.home.resolve()
    home.mkdir(parents=True, exist_ok=True)
    mount = Mount(source=str(context.workspace), target=str(root), read_only=not writable)
    workspace = git.seal_tracked_folders(areas_of(mount, private, context.policy))

    lasting = [Mount(source=str(home), target=str(home), read_only=False), *_configured_mounts(context, private)]
    if isinstance(context.sandbox, RehearsalSettings):
        lasting = [each.model_copy(update={"read_only": True}) for each in lasting]
    if (scratch := job_folders(context.run_id) / "scratch").is_dir():
        lasting.append(read_only(scratch))
    mounts = [*lasting, read_only(folder), *extra_mounts]

    programs, system = _programs(context, root, home)
    plan = Plan(
        settings=context.sandbox,
        areas=outermost_first([*(area for each in mounts for area in areas_of(each, private)), *workspace]),
        system=[area for each in system for area in areas_of(each, private)],
        folder=folder,
        home=home,
    )
    return plan, ENVIRONMENT | git.configure(workspace, folder) | programs


def _configured_mounts(context: ToolContext, private: dict[str, Access]) -> Sequence[Mount]:
    for mount in context.sandbox.mounts:
        source = Path(mount.source).resolve()
        hidden = (path for path, access in private.items() if access == Access.HIDDEN)
        if not (Path(mount.source).is_absolute() and Path(mount.target).is_absolute() and source.exists()):
            problem = "needs an absolute source that exists and an absolute target"
        elif any(map(source.is_relative_to, hidden)):
            problem = "lies in the server's own data"
        elif any(path.is_relative_to(workspace_path(context)) for path in (source, Path(mount.source))):
            problem = "lies in the workspace, where it would get around the path rules"
        else:
            continue
        raise ToolError(f"The mount of {mount.source} {problem}. An administrator must correct the agent's sandbox.")
    return context.sandbox.mounts


def _programs(context: ToolContext, root: Path, home: Path) -> tuple[dict[str, str], list[Mount]]:
    """The project's programs come first, then the agent's own, then the system's."""
    environment = {
        "HOME": str(home),
        "npm_config_prefix": f"{home}/.local",
        "NODE_PATH": f"{home}/.local/lib/node_modules",
    }
    path = [f"{root}/node_modules/.bin", f"{home}/.local/bin"]
    mounts = [*_system_mounts(), read_only(INSIDE)]
    # A container has its image's interpreters.
    if context.sandbox.kind != "docker":
        own = interpreters.own_environment(home)
        path.append(f"{own}/bin")
        environment["VIRTUAL_ENV"] = str(own)
        if project := interpreters.project_environment(context.workspace.resolve()):
            path.insert(0, f"{root / project[0]}/bin")
            environment["VIRTUAL_ENV"] = str(root / project[0])
            mounts += project[1]
        if node := interpreters.default_node():
            mounts += interpreters.installation(node.parent.parent)
            path += [] if str(node.parent) in SYSTEM_PATH else [str(node.parent)]
    return environment | {"PATH": os.pathsep.join([*path, *SYSTEM_PATH])}, mounts


@cache
def _system_mounts() -> list[Mount]:
    found = [read_only(path) for pattern in SYSTEM for path in Path("/").glob(pattern) if path.exists()]
    return found + interpreters.installation(Path(sys.base_prefix))
