"""What one command sees: its mounts and its environment."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from django.conf import settings

from tools.results import ToolError
from tools.sandbox import firewall, git, session_tmp
from tools.sandbox.areas import areas_of, granted, outermost_first, private_paths
from tools.sandbox.borrowing import borrowed, is_vacant, lenders
from tools.sandbox.context import BaseContext
from tools.sandbox.folders import job_folders
from tools.sandbox.interpreters import read_only
from tools.sandbox.overlay import Overlay, obstacle
from tools.sandbox.plan import Access, Area, Plan, Sandbox
from tools.sandbox.settings import Mount, RehearsalSettings
from tools.sandbox.toolchain import find_toolchain, system_areas
from tools.sandbox.workspace import workspace_areas, workspace_path

ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "EDITOR": "false",
    # Started by name, Vim would wait for keys until the time-out. Its -c commands come before this.
    "VIMINIT": "autocmd VimEnter * cquit",
    "TMPDIR": "/tmp",
    "USER": "agent",
    "MPLBACKEND": "Agg",
    # Each thread reserves memory, which on a large host would be past the limit before any work.
    "OPENBLAS_NUM_THREADS": "2",
    "PYTHONUNBUFFERED": "1",
    # Caches would stand among the changes that people review.
    "PYTHONDONTWRITEBYTECODE": "1",
    "PIP_NO_INPUT": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_update_notifier": "false",
}


def lay_out(
    context: BaseContext, sandbox: Sandbox, folder: Path, extra_mounts: Sequence[Mount], *, cwd: str, writable: bool
) -> Plan:
    private, home = private_paths(), context.home.resolve()
    home.mkdir(parents=True, exist_ok=True)
    # First, since it may wait for packages, and the rules are about what exists when the command starts.
    toolchain = find_toolchain(context, home, cwd)
    # On the host's kernel, a mounted socket leads to the program outside that listens on it.
    hides_sockets = sandbox.has_mounts and not sandbox.has_own_kernel
    workspace = workspace_areas(context, private, writable=writable, hides_sockets=hides_sockets)
    workspace = git.seal_tracked_folders(workspace)

    own = areas_of(Mount(source=str(home), target=str(home), read_only=False), private)
    environment = ENVIRONMENT
    if overlay := context.overlay:
        if overlay.for_job:
            workspace = overlay.cover([_for_a_job(area, overlay) for area in workspace], overlay.workspace)
        else:
            workspace, own = overlay.cover(workspace, overlay.workspace), overlay.cover(own, overlay.home)
        if writable:
            workspace = _with_writable_packages(context, overlay, workspace)
        # A new repository would come with sample hooks, which the path rules refuse.
        environment = ENVIRONMENT | {"GIT_TEMPLATE_DIR": ""}

    lasting = list(_configured_mounts(context, private))
    if isinstance(context.sandbox, RehearsalSettings):
        lasting = [each.model_copy(update={"read_only": True}) for each in lasting]
    if (scratch := job_folders(context.jobs_id) / "scratch").is_dir():
        lasting.append(read_only(scratch))
    mounts = [*lasting, read_only(folder), *extra_mounts]

    programs = [area for each in toolchain.mounts for area in areas_of(each, private)]
    areas = [*own, *(area for each in mounts for area in areas_of(each, private)), *workspace]
    system = [*system_areas(frozenset(private.items())), *programs]
    if tmp := session_tmp.folder_of(context.session_id) if context.shell else None:
        tmp.mkdir(exist_ok=True)
    if tmp and sandbox.has_mounts:
        at_tmp = session_tmp.areas_at_tmp(tmp, [*system, *areas])
        areas += overlay.cover(at_tmp, overlay.tmp) if overlay and not overlay.for_job else at_tmp
    return Plan(
        settings=context.sandbox,
        areas=outermost_first(areas),
        system=system,
        tmp=tmp,
        folder=folder,
        home=home,
        environment=environment | git.configure(workspace, folder, _lent(context)) | toolchain.environment,
        caveats=toolchain.caveats,
        session_id=context.session_id,
        seconds=context.timeout,
        stop=context.interrupted,
        hosts=firewall.hosts_to_open(context) if sandbox.network == "firewall" else (),
    )


def _with_writable_packages(context: BaseContext, overlay: Overlay, workspace: list[Area]) -> list[Area]:
    root, mounts = workspace_path(context), {(Path(each.source), Path(each.target)) for each in borrowed(context)}
    covered = []
    for area in workspace:
        path = str(area.target.relative_to(root))
        is_open = (area.source, area.target) in mounts and granted(context.policy, path, folder=True) == Access.WRITE
        is_coverable = is_open and area.access == Access.READ and not obstacle(area.source)
        covered.append(overlay.cover_borrowed(area, path) if is_coverable else area)
    return covered


def _lent(context: BaseContext) -> list[Path]:
    """What git must ignore: borrowed packages, also once the clone has its own copy of them."""
    clone = context.workspace.resolve()
    index = cache(lambda: git.index_of(clone) or b"")
    untracked = (path for path in lenders(context) if is_vacant(clone / path) or os.fsencode(f"{path}/") not in index())
    return [workspace_path(context) / path for path in untracked]


def _for_a_job(area: Area, overlay: Overlay) -> Area:
    """What can have no overlay is read-only: a lone file, or a route that leads elsewhere."""
    can_be_covered = area.overlay or (area.source.is_relative_to(overlay.workspace.lower) and area.source.is_dir())
    return area if can_be_covered else replace(area, access=min(area.access, Access.READ))


def _configured_mounts(context: BaseContext, private: dict[str, Access]) -> Iterator[Mount]:
    root, skills = workspace_path(context), Path(settings.KREBS_MANAGED_SKILLS).resolve()
    for mount in context.sandbox.mounts:
        source = Path(mount.source).resolve()
        within = {access for path, access in private.items() if source.is_relative_to(path)}
        if not (Path(mount.source).is_absolute() and Path(mount.target).is_absolute() and source.exists()):
            problem = "needs an absolute source that exists and an absolute target"
        elif Access.HIDDEN in within and not (mount.read_only and source.is_relative_to(skills)):
            problem = "lies in the server's own data"
        elif Access.READ in within and source.is_relative_to(root):
            continue  # A bundled skill, for an agent that works on Krebs itself.
        elif any(Path(path).is_relative_to(root) for path in (source, mount.source, mount.target)):
            problem = "lies in the workspace, where it would get around the path rules"
        elif root.is_relative_to(source) and (Path(mount.target) != source or not mount.read_only):
            problem = "holds the workspace, and would get around the path rules"
        else:
            yield mount
            continue
        raise ToolError(f"The mount of {mount.source} {problem}. An administrator must correct the agent's sandbox.")
