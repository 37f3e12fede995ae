"""Runs the linter that a project uses, and reads its findings."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tools.dev.projects import REPORT, Project


@dataclass(frozen=True)
class Finding:
    path: str
    line: int
    column: int
    rule: str
    message: str
    severity: str = "error"


@dataclass(frozen=True)
class Linter:
    name: str
    argv: list[str]
    read: Callable[[bytes], Iterator[Finding]]


def choose_linter(project: Project) -> Linter:
    target = project.target or "."
    if project.language == "javascript":
        eslint = project.require("eslint", "npm install, or npm install --save-dev eslint")
        return Linter("eslint", [eslint, "--format=json", f"--output-file={REPORT}", target], _eslint)
    settings = "\n".join(map(project.text_of, (".flake8", "setup.cfg", "tox.ini")))
    if "[flake8]" in settings and project.has("flake8"):
        # Unlike ruff, it would search the environment too, and leaves no report when all is well.
        # The option would replace a list of the project's own.
        excluded = [] if re.search("extend.exclude", settings) else ["--extend-exclude=.venv,venv,node_modules"]
        return Linter(
            "flake8", ["sh", "-c", '"$@" >"$0"', REPORT, "flake8", "--format=default", *excluded, target], _flake8
        )
    options = ["--no-fix", "--no-cache", "--output-format=json", f"--output-file={REPORT}"]
    return Linter("ruff", [project.ruff(), "check", *options, target], _ruff)


def _ruff(report: bytes) -> Iterator[Finding]:
    for found in json.loads(report):
        place = found["location"]
        yield Finding(found["filename"], place["row"], place["column"], found["code"] or "syntax", found["message"])


def _flake8(report: bytes) -> Iterator[Finding]:
    for path, line, column, rule, message in re.findall(r"(?m)^(.+?):(\d+):(\d+): (\w+) (.*)", report.decode()):
        yield Finding(path, int(line), int(column), rule, message)


def _eslint(report: bytes) -> Iterator[Finding]:
    for file in json.loads(report):
        for found in file["messages"]:
            place, rule = (found.get("line", 1), found.get("column", 1)), found.get("ruleId") or "eslint"
            yield Finding(
                file["filePath"], *place, rule, found["message"], "error" if found["severity"] > 1 else "warning"
            )
