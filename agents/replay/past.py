"""Recorded calls, turned back into what the policy judges."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from django.db.models import QuerySet
from django.utils import timezone

from agents.judging import INTERNAL_TOOLSET
from agents.models import Execution
from tools import registry, stages
from tools.policy.paths import normal
from tools.policy.rules import Call, Policy
from tools.results import ToolError
from tools.spec import Tool

DAYS = 30
MOST_CALLS = 10_000
COLUMNS = (
    *("agent", "task", "execution_id", "tool_id", "input", "paths", "hosts", "changed_paths"),
    *("approved_by", "denied_by", "started_at", "created_at"),
)


def judged_lately(executions: QuerySet[Execution]) -> QuerySet[Execution]:
    """The newest first. Calls that no policy decided are left out: Krebs's own, and those of tools switched off."""
    internal = [tool.id for tool in registry.all_tools() if tool.toolset == INTERNAL_TOOLSET]
    recent = executions.filter(created_at__gte=timezone.now() - timedelta(days=DAYS))
    judged = recent.exclude(verdict="").exclude(tool_id__in=internal).exclude(rule__startswith="toolsets: ")
    return judged.only(*COLUMNS).order_by("-created_at")[:MOST_CALLS]


def recorded_call(execution: Execution, root: Path) -> tuple[Tool, Call] | None:
    """None when its tool or its arguments are gone. Links lead where they did then: no file is looked at."""
    tool = registry.find_tool(execution.tool_id)
    if tool is None:
        return None
    try:
        arguments = stages.validate(tool, execution.input)
    except ToolError:
        return None
    call = stages.describe_with(tool, arguments, lambda path: normal(f"{path}/".removeprefix(f"{root}/")))
    named, resolved = list(dict.fromkeys((*call.reads, *call.writes))), execution.paths or []
    if len(named) != len(resolved):
        return tool, call
    then = dict(zip(named, resolved, strict=True))
    reads, writes, removes = (tuple(then[path] for path in paths) for paths in (call.reads, call.writes, call.removes))
    return tool, replace(call, reads=reads, writes=writes, removes=removes)


class Rules:
    """One agent's policy, narrowed once for each tool."""

    def __init__(self, policy: Policy, root: Path) -> None:
        self.policy, self.root = policy, root
        self.narrowed: dict[str, Policy] = {}

    def of(self, tool: Tool) -> Policy:
        if tool.id not in self.narrowed:
            self.narrowed[tool.id] = stages.narrowed(self.policy, tool, self.root)
        return self.narrowed[tool.id]
