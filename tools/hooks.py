"""Functions that a team runs before and after every matching call."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from tools.results import ToolResult

HookFunction = Callable[..., ToolResult | None]


@dataclass(frozen=True)
class Hook:
    when: Literal["before", "after"]
    tools: str
    function: HookFunction

    def applies_to(self, tool_id: str) -> bool:
        return fnmatchcase(tool_id, self.tools)


def before(tools: str = "*") -> Callable[[HookFunction], Hook]:
    """`function(context, tool, arguments)` stops the call by raising ToolError. It cannot change the arguments."""
    return lambda function: Hook("before", tools, function)


def after(tools: str = "*") -> Callable[[HookFunction], Hook]:
    """`function(context, tool, arguments, result)` may return a result to use in place of `result`."""
    return lambda function: Hook("after", tools, function)
