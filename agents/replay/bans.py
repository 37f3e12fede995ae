"""Baseline rules that would have stopped one call."""

import shlex
from dataclasses import dataclass

from agents.errors import Invalid
from agents.models import Baseline, Execution
from agents.policies import DENY_LISTS, Document
from agents.replay.past import recorded_call
from tools.policy import pattern_problem
from tools.policy.coverage import Subject
from tools.policy.paths import ROOT, is_outside

MOST_OF_A_KIND = 3


@dataclass(frozen=True)
class Ban:
    list: str
    pattern: str

    def as_change(self, baseline: Baseline) -> Document:
        """What `change_baseline` takes."""
        if self.list not in DENY_LISTS:
            raise Invalid(f"list is one of {', '.join(DENY_LISTS)}.", field="list")
        if problem := pattern_problem(self.list, self.pattern):
            raise Invalid(problem, field="pattern")
        return {self.list: [*getattr(baseline, self.list), self.pattern]}


def bans_for(execution: Execution) -> list[Ban]:
    """The narrowest first, and the whole tool last."""
    recorded = recorded_call(execution, execution.agent.workspace.root)
    try:
        script = Subject.of(recorded[1]).script if recorded else None
    except ValueError:
        script = None
    commands = [command_of(part.words) for part in (script.parts if script else ()) if not part.transparent]
    written = [*(recorded[1].writes if recorded else ()), *(execution.changed_paths or ())]
    candidates = {
        "forbidden_domains": execution.hosts or [],
        "forbidden_commands": commands,
        "read_only_paths": with_their_folders(written),
        "forbidden_paths": with_their_folders([*(execution.paths or ()), *written]),
        "forbidden_tools": [execution.tool_id],
    }
    baseline = Baseline.current()
    return [
        Ban(name, pattern)
        for name, patterns in candidates.items()
        for pattern in list(dict.fromkeys(patterns))[:MOST_OF_A_KIND]
        if pattern not in getattr(baseline, name) and not pattern_problem(name, pattern)
    ]


def command_of(words: tuple[str, ...]) -> str:
    """The program with its subcommand, such as `git push`."""
    return shlex.join(words[:2] if words[1:] and words[1].isalpha() else words[:1])


def with_their_folders(paths: list[str]) -> list[str]:
    inside = [path for path in paths if path != ROOT and not is_outside(path)]
    return [each for path in inside for each in (path, f"{path.rpartition('/')[0]}/") if each != "/"]
