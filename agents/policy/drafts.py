"""A policy as it would be after a change: checked, and not yet saved."""

import re
from difflib import get_close_matches
from typing import Any

from agents.core.errors import Invalid, refuse_unknown, require_choice, texts, validating
from agents.models import AutonomyLevel, ToolPermissions
from agents.models.behavior import Limits
from agents.policy.documents import (
    BASELINE_FIELDS,
    BASELINE_LISTS,
    DENY_LISTS,
    PATTERN_LISTS,
    PERMISSION_FIELDS,
    SANDBOX_LIMITS,
    Document,
    build_policy,
)
from agents.policy.presets import PRESET_PACKAGES
from memory.storable import storable
from tools import registry, sandbox
from tools.mcp.catalogue import is_mcp
from tools.policy import loosens, pattern_problem
from tools.policy.coverage import naming_tool
from tools.policy.rules import ConfirmRule
from tools.sandbox.settings import SandboxSettings

SANDBOX_REACH = ("kind", "image", "runtime", "mounts", "environment")
IN_CURLY_QUOTES = re.compile(r"\A[“”„‘’‚](.+)[“”‘’]\Z")


def default_document() -> Document:
    permissions = {name: [] for name in PATTERN_LISTS} | {
        "permission_level": ToolPermissions.Level.STANDARD.value,
        "confirm_rules": [ConfirmRule.DANGEROUS_OPS.value, ConfirmRule.OUTSIDE_TEXT.value],
        "resource_threshold": 0.8,
    }
    return {
        "autonomy_level": AutonomyLevel.SEMI_AUTONOMOUS.value,
        "permissions": permissions,
        "remembered": [],
        "limits": Limits().model_dump(),
        "sandbox": {},
    }


def draft(document: Document, changes: Document) -> Document:
    """`permissions` and `limits` change key by key. The other parts are replaced whole."""
    refuse_unknown(changes, document, "policy")
    new = document | changes
    new["permissions"] = checked_permissions(document["permissions"], changes.get("permissions", {}))
    with validating("behavior"):
        new["limits"] = Limits.model_validate(document["limits"] | changes.get("limits", {})).model_dump()
    with validating("sandbox"):
        confinement = SandboxSettings.model_validate(storable(new["sandbox"]))
    new["sandbox"] = confinement.model_dump(mode="json", exclude_defaults=True)
    require_choice("autonomy_level", new["autonomy_level"], AutonomyLevel.values)
    require_choice("sandbox", confinement.kind, list(sandbox.KINDS))
    if confinement.kind == "none" and new["permissions"]["permission_level"] != ToolPermissions.Level.ADMIN:
        raise Invalid("Only an agent at the permission level admin may run without a sandbox.", field="sandbox")
    return new


def draft_baseline(document: Document, changes: Document) -> Document:
    refuse_unknown(changes, BASELINE_FIELDS, "baseline")
    new = document | changes
    for name in BASELINE_FIELDS:
        if name in BASELINE_LISTS:
            new[name] = checked_patterns(name, new[name], document[name])
        elif not isinstance(new[name], bool):
            raise Invalid(f"{name} is true or false.", field=name)
    return new


def checked_permissions(old: Document, changes: Any) -> Document:
    refuse_unknown(changes, PERMISSION_FIELDS, "permissions")
    new = old | changes
    for name in PATTERN_LISTS:
        new[name] = checked_patterns(name, new[name], old[name])
    require_choice("permission_level", new["permission_level"], ToolPermissions.Level.values)
    for rule in texts("confirm_rules", new["confirm_rules"]):
        require_choice("confirm_rules", rule, list(ConfirmRule))
    if not isinstance(new["resource_threshold"], int | float) or not 0 < new["resource_threshold"] <= 1:
        raise Invalid("resource_threshold is a share above 0 and up to 1, such as 0.8.", field="resource_threshold")
    return new


def checked_patterns(name: str, patterns: Any, before: list[str]) -> list[str]:
    patterns = texts(name, patterns)
    if name in BASELINE_LISTS:
        # Word processors curl the quotes around a rule. Kept as part of it, they would make it forbid nothing.
        patterns = [each if each in before else IN_CURLY_QUOTES.sub(r"\1", each.strip()) for each in patterns]
    for pattern in patterns:
        new_tool = name.endswith("_tools") and pattern not in before
        if problem := pattern_problem(name, pattern) or (new_tool and misspelling(pattern.strip())):
            raise Invalid(f"{name}: {pattern[:80]!r}. {problem}", field=name)
    return list(dict.fromkeys(pattern.strip() for pattern in patterns))


def misspelling(pattern: str) -> str:
    """A misspelt ban would ban nothing. A name like no other may be of a plug-in or a server that is still to come."""
    ids = [tool.id for tool in registry.all_tools()]
    if is_mcp(pattern) or any(naming_tool((pattern,), tool_id) for tool_id in ids):
        return ""
    families = {f"{tool_id.partition('.')[0]}.*" for tool_id in ids}
    meant = [name for name in (*ids, *families) if pattern.lower() in name.split(".")]
    meant = meant or get_close_matches(pattern.lower(), [*ids, *families], 1, cutoff=0.85)
    if meant:
        return f"It names no tool. Did you mean {meant[-1]}?"
    return "It names no tool. Write an id, such as code.shell." if pattern.isalpha() else ""


def is_looser(old: Document, new: Document) -> bool:
    before, after = SandboxSettings(**old["sandbox"]), SandboxSettings(**new["sandbox"])
    return (
        loosens(build_policy(old, {}), build_policy(new, {}))
        or any(is_raised(limit, new["limits"][name]) for name, limit in old["limits"].items())
        or any(getattr(after, name) > getattr(before, name) for name in SANDBOX_LIMITS)
        or any(getattr(after, name) != getattr(before, name) for name in SANDBOX_REACH)
        or not set(after.packages) <= {*before.packages, *PRESET_PACKAGES}
    )


def narrows_sandbox(old: Document, new: Document) -> bool:
    """Whether a command that began under `old` may reach what `new` keeps from it."""
    reach = {name: old["permissions"][name] for name in (*DENY_LISTS, "allowed_paths", "allowed_domains")}
    reach["permission_level"] = old["permissions"]["permission_level"]
    return is_looser(new, new | {"permissions": new["permissions"] | reach, "sandbox": old["sandbox"]})


def is_raised(old: float | None, new: float | None) -> bool:
    return old is not None and (new is None or new > old)
