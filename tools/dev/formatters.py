"""Chooses the formatter that a project uses."""

import re
from dataclasses import dataclass

from tools.dev.projects import Project

_DIFF_HEAD = re.compile(r"^--- ([^\t\n]+).*\n\+\+\+ \1", re.MULTILINE)
_LINE = re.compile(r"^(.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Formatter:
    name: str
    # It changes nothing, and exits with 1 when a file would change.
    checking: list[str]
    writing: list[str]
    # Finds the paths in what `checking` prints.
    paths: re.Pattern[str]


def choose_formatter(project: Project) -> Formatter:
    target = project.target or "."
    if project.language == "javascript":
        prettier = project.require("prettier", "npm install, or npm install --save-dev prettier")
        return Formatter("prettier", [prettier, "-l", target], [prettier, "--write", "--log-level=warn", target], _LINE)
    settings = project.text_of("pyproject.toml")
    if "[tool.black]" in settings and "[tool.ruff.format]" not in settings:
        # It would search node_modules, and an option that the project sets too would replace the project's.
        unused = [kind for kind in ("extend", "force") if not re.search(f"{kind}.exclude", settings)]
        black = [project.require("black", "pip install black"), *(f"--{k}-exclude=/node_modules/" for k in unused)]
        return Formatter("black", [*black, "--check", "--diff", target], [*black, target], _DIFF_HEAD)
    start = [project.ruff(), "format", "--no-cache"]
    return Formatter("ruff", [*start, "--diff", target], [*start, target], _DIFF_HEAD)
