"""The workspace as a command sees it: its folder, the routes over it, and the path rules on both."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from tools.policy import paths
from tools.results import ToolError
from tools.sandbox.areas import areas_of, hidden_paths, innermost, spellings
from tools.sandbox.borrowing import borrowed
from tools.sandbox.context import BaseContext
from tools.sandbox.plan import Access, Area
from tools.sandbox.settings import Mount, RehearsalSettings, StandInSettings


def workspace_path(context: BaseContext) -> Path:
    """Where commands find the workspace."""
    if isinstance(context.sandbox, StandInSettings):
        return Path(context.sandbox.stands_for).resolve()
    return context.workspace.resolve()


def workspace_areas(
    context: BaseContext, private: dict[str, Access], *, writable: bool, hides_sockets: bool = False
) -> list[Area]:
    """The first is the workspace's root."""
    context.require_workspace()
    root = workspace_path(context)
    whole = Mount(source=str(context.workspace), target=str(root), read_only=False)
    areas: list[Area] = []
    for mount in (whole, *borrowed(context), *_routes(context)):
        target = Path(mount.target)
        areas = [area for area in areas if not area.target.is_relative_to(target)]
        areas += _make_way(areas, target) if areas else []
        limited = mount.model_copy(update={"read_only": mount.read_only or not writable})
        folders = context.overlay.look(hidden_paths(private)) if context.overlay and mount is whole else None
        under = str(target.relative_to(root))
        areas += areas_of(limited, private, context.policy, under, folders, hides_sockets=hides_sockets)
    return areas


def lend_allowed_folders(context: BaseContext, stack: ExitStack) -> None:
    """An allowed `reports/` cannot be made from inside, where the rest is hidden. It is removed again if unused."""
    root = context.workspace.resolve()
    for path, written in paths.compiled(context.policy.allowed_paths).literals.items():
        folder = root / spellings(str(root), path)[0]
        if written.strip().endswith(("/", "/*", "/**")) and paths.can_write(context.policy, path):
            for each in [*reversed(folder.parents[: len(Path(path).parts) - 1]), folder]:
                if not os.path.lexists(each) and os.path.realpath(each) == str(each):
                    with suppress(OSError):
                        each.mkdir()
                        stack.callback(_remove_if_empty, each)


def _remove_if_empty(folder: Path) -> None:
    if os.path.realpath(folder) == str(folder):
        with suppress(OSError):
            folder.rmdir()


def _routes(context: BaseContext) -> Iterator[Mount]:
    if not context.backend:
        return
    own = context.workspace.resolve()
    for mount in context.route_mounts():
        lasts = isinstance(context.sandbox, RehearsalSettings) and not Path(mount.source).is_relative_to(own)
        target = workspace_path(context) / Path(mount.target).relative_to(own)
        yield Mount(source=mount.source, target=str(target), read_only=mount.read_only or lasts)


def _make_way(areas: list[Area], target: Path) -> list[Area]:
    """Makes the folder that a mount lies on, and pins those above it against renaming."""
    around = innermost(areas, target)
    assert around
    path = target.relative_to(around.target)
    if around.access != Access.HIDDEN:
        if (around.source / path).resolve() != around.source / path:
            raise ToolError(f"{target} has become a symbolic link. Ask a person to remove it.")
        (around.source / path).mkdir(parents=True, exist_ok=True)
    pinned = reversed(path.parents[:-1]) if around.access == Access.WRITE else ()
    return [Area(around.source / folder, around.target / folder, Access.WRITE, ruled=True) for folder in pinned]
