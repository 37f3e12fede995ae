"""Turns mounts and path rules into areas. Rules cover what exists now, so no placeholder is ever made."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from django.conf import settings

from tools.policy import paths, secret_files
from tools.policy.rules import Policy
from tools.policy.spelling import LOOK_ALIKE, folded, has_look_alikes
from tools.results import ToolError
from tools.sandbox.folders import is_listened_on
from tools.sandbox.plan import Access, Area
from tools.sandbox.settings import Mount
from tools.sandbox.survey import Survey, survey

MAX_AREAS = 900


def private_paths() -> dict[str, Access]:
    """The server's data is hidden, and the code that it runs is read-only, whatever a mount contains."""
    code = [settings.KREBS_CACHE, settings.KREBS_PROGRAMS]
    data = [settings.KREBS_HOME, *settings.KREBS_PRIVATE_PATHS]
    read_only = dict.fromkeys([*_own_code(), *map(os.path.realpath, code)], Access.READ)
    return read_only | dict.fromkeys(map(os.path.realpath, data), Access.HIDDEN)


@cache
def _own_code() -> list[str]:
    top = Path(__file__).resolve().parents[2]
    packages = ("krebs_site", "agents", "tools", "memory", "templates", "static")
    return [os.path.realpath(path) for path in (sys.prefix, sys.base_prefix, *(f"{top}/{name}" for name in packages))]


def hidden_paths(private: dict[str, Access]) -> list[str]:
    return [path for path, access in private.items() if access == Access.HIDDEN]


def areas_of(
    mount: Mount,
    private: dict[str, Access],
    policy: Policy | None = None,
    under: str = ".",
    folders: Survey | None = None,
    *,
    hides_sockets: bool = False,
) -> list[Area]:
    """The mount itself, then each place in it where access changes. The policy knows the mount as `under`."""
    prefix = "" if under == "." else f"{under}/"
    source, target = os.path.realpath(mount.source), Path(mount.target)
    ceilings = {
        os.path.relpath(path, source): access for path, access in private.items() if f"{path}/".startswith(f"{source}/")
    }
    if hides_sockets:
        folders = folders or survey(source, hidden_paths(private))
        sockets = (path + name for path, folder in folders.items() for name in folder.sockets)
        ceilings |= {path: Access.HIDDEN for path in sockets if is_listened_on(Path(source, path))}
    candidates = set(ceilings)
    if policy:
        patterns = _patterns_of(policy)
        inside = folded(prefix)
        named = (
            path for path in map(folded, patterns.literals) if path.startswith(inside) and not paths.is_outside(path)
        )
        candidates |= {each for path in named for each in spellings(source, path[len(inside) :])}
        if patterns.wildcards or patterns.secrets:
            candidates |= set(
                _search(patterns, folders or survey(source, hidden_paths(private)), source, prefix, ceilings)
            )

    def access_to(path: str) -> Access:
        limits = [access for above, access in ceilings.items() if above == "." or f"{path}/".startswith(f"{above}/")]
        limits.append(Access.READ if mount.read_only else Access.WRITE)
        if policy:
            folder = secret_files.depends_on_kind(paths.normal(prefix + path)) and Path(source, path).is_dir()
            limits.append(granted(policy, paths.normal(prefix + path), folder=folder))
        return min(limits)

    chosen = {".": access_to(".")}
    for path in sorted(candidates - {"."}):
        above = [str(folder) for folder in Path(path).parents]
        nearest = next(folder for folder in above if folder in chosen)
        access = access_to(path)
        if access == chosen[nearest] or not _is_real(source, path):
            continue
        if chosen[nearest] == Access.WRITE:
            # A mount cannot be renamed, and renaming a folder would carry the path away from its rule.
            chosen |= dict.fromkeys(above[: above.index(nearest)], Access.WRITE)
        chosen[path] = access
        if len(chosen) > MAX_AREAS:
            raise ToolError(
                f"The path rules single out more than {MAX_AREAS} places, more than a sandbox can mount. "
                "An administrator can name folders instead of wildcards."
            )
    return [Area(Path(source, path), target / path, access, ruled=bool(policy)) for path, access in chosen.items()]


def spellings(root: str, path: str) -> list[str]:
    """The paths under `root` that a rule for `path` covers. Where a folder has no such name, it is as in `path`."""
    found = [""]
    for name in path.split("/"):
        found = [f"{folder}{each}/" for folder in found for each in _alike(Path(root, folder), name) or [name]]
    return [each.removesuffix("/") for each in found]


def _alike(folder: Path, name: str) -> list[str]:
    with suppress(OSError):
        if has_look_alikes(name):
            return [each.name for each in folder.iterdir() if folded(each.name) == folded(name)]
    return []


def outermost_first(areas: list[Area]) -> list[Area]:
    """Of two areas at one target, the later stands."""
    return sorted({area.target: area for area in areas}.values(), key=lambda area: len(area.target.parts))


def innermost(areas: list[Area], path: Path) -> Area | None:
    """The area that decides about `path`."""
    around = [area for area in areas if path.is_relative_to(area.target)]
    return outermost_first(around)[-1] if around else None


def granted(policy: Policy, path: str, *, folder: bool) -> Access:
    lists = [paths.compiled(each.allowed_paths) for each in policy.lineage() if each.allowed_paths]
    if paths.is_hidden(policy, path, folder=folder) or not all(allowed.covering(path) for allowed in lists):
        return Access.HIDDEN
    return Access.WRITE if paths.can_write(policy, path, folder=folder) else Access.READ


def _is_real(root: str, path: str) -> bool:
    """It exists and no link leads to it. Rules are about what links resolve to."""
    try:
        return os.path.realpath(f"{root}/{path}", strict=True) == f"{root}/{path}"
    except PermissionError as error:
        raise ToolError(f"The rule for {path} cannot be applied: a folder above it may not be entered.") from error
    except OSError:
        return False


def _patterns_of(policy: Policy) -> paths.PathPatterns:
    lists = (each.allowed_paths + each.forbidden_paths + each.read_only_paths for each in policy.lineage())
    return paths.compiled(tuple(pattern for patterns in lists for pattern in patterns))


def _search(
    patterns: paths.PathPatterns, folders: Survey, root: str, prefix: str, ceilings: dict[str, Access]
) -> Iterator[str]:
    """Finds what wildcards and `@secrets` may name.

    It compares last names only, which is quick; the policy has the last word.
    A folder that cannot be searched, and what a link with a secret name leads to, are added to `ceilings` as hidden.
    """
    # A character that has other spellings may be stored as several.
    escaped = (re.escape(LOOK_ALIKE.sub("*", glob.rpartition("/")[2])) for glob in patterns.wildcards)
    last_names = [re.sub(r"(\\[*?])+", ".*", name) for name in escaped]
    wanted = re.compile("|".join([*last_names, secret_files.NAME] if patterns.secrets else last_names), re.DOTALL)
    everywhere = any(glob.startswith("**/") for glob in patterns.wildcards)
    environments = {"": patterns.secrets and secret_files.depends_on_kind(paths.normal(prefix))}
    for path, folder in folders.items():
        names = folder.names if environments.get(path) else folder.matching(wanted)
        if not (names or folder.closed):
            continue
        if path and not (everywhere or patterns.may_match_under(prefix + path)):
            continue
        if folder.closed:
            ceilings[paths.normal(path)] = Access.HIDDEN
            yield paths.normal(path)
        for name in names:
            yield path + name
            environments[f"{path}{name}/"] = patterns.secrets and secret_files.depends_on_kind(name)
            if patterns.secrets and (target := secret_files.link_target(root, path + name)):
                ceilings[target] = Access.HIDDEN
                yield target
