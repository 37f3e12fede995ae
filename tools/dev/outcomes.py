"""Reads the report of a test run: JUnit XML, or the JSON of Jest and Vitest."""

import json
import re
from dataclasses import dataclass, field
from xml.etree import ElementTree

from tools.dev.projects import Project
from tools.sandbox.workspace import workspace_path

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# As pytest, Python and Node write a frame.
_PYTHON_FRAME = re.compile(r'^(?:\s*File ")?([^\s"][^"\n:]*\.py)(?:", line |:)(\d+)', re.MULTILINE)
_NODE_FRAME = re.compile(r"^\s*at (?:.*?\()?(?:file://)?([^\s(:][^(:\n]*):(\d+):\d+", re.MULTILINE)
_FOREIGN_FRAME = re.compile(r"\n\s*at .*(node_modules/|node:|<anonymous>\)?$).*", re.MULTILINE)
_LIBRARY = re.compile(r"^(/|\.\./)|(^|/)(node_modules|site-packages)/")


@dataclass(frozen=True)
class Failure:
    name: str
    detail: str
    # The innermost place in the project that the failure passed through.
    path: str
    line: int | None


@dataclass
class Outcomes:
    passed: int = 0
    skipped: int = 0
    failures: list[Failure] = field(default_factory=list)


def read_outcomes(project: Project, report: bytes | None) -> Outcomes | None:
    """None when there is no report, or it is of no known form."""
    try:
        return (_from_json if report[:1] == b"{" else _from_junit)(project, report) if report else None
    except (ElementTree.ParseError, ValueError, LookupError, TypeError, RecursionError):
        return None


def _from_junit(project: Project, report: bytes) -> Outcomes:
    outcomes = Outcomes()
    for case in ElementTree.fromstring(report).iter("testcase"):
        if problems := case.findall("failure") + case.findall("error"):
            detail = "\n".join(problem.text or problem.get("message", "") for problem in problems)
            outcomes.failures.append(_failure(project, _name(case), detail, case.get("file", "")))
        elif case.find("skipped") is not None:
            outcomes.skipped += 1
        else:
            outcomes.passed += 1
    return outcomes


def _name(case: ElementTree.Element) -> str:
    """For pytest, the id that runs the test again."""
    file, group, name = (case.get(attribute, "") for attribute in ("file", "classname", "name"))
    if file.endswith(".py"):
        classes = group.removeprefix(file.removesuffix(".py").replace("/", ".")).split(".")
        return "::".join([file, *filter(None, classes), name]) if group else file
    # Node puts every test in a class of this name.
    return name if group in ("", "test") else f"{group} {name}"


def _from_json(project: Project, report: bytes) -> Outcomes:
    outcomes = Outcomes()
    for file in json.loads(report)["testResults"]:
        failed = [test for test in file["assertionResults"] if test["status"] == "failed"]
        passed = sum(test["status"] == "passed" for test in file["assertionResults"])
        outcomes.passed += passed
        outcomes.skipped += len(file["assertionResults"]) - passed - len(failed)
        for test in failed:
            outcomes.failures.append(
                _failure(project, test["fullName"], "\n".join(test["failureMessages"]), file["name"])
            )
        if file["status"] == "failed" and not failed:
            name = project.from_workspace(file["name"])
            outcomes.failures.append(_failure(project, name, file["message"], file["name"]))
    return outcomes


def _failure(project: Project, name: str, detail: str, file: str) -> Failure:
    detail = _FOREIGN_FRAME.sub("", _COLOUR.sub("", detail)).strip()
    frames = [*reversed(_PYTHON_FRAME.findall(detail)), *_NODE_FRAME.findall(detail)]
    places = ((project.from_workspace(path), int(line)) for path, line in frames)
    path, line = next(
        (place for place in places if not _LIBRARY.search(place[0])), (project.from_workspace(file), None)
    )
    root = f"{workspace_path(project.context)}/"
    if project.folder.parts and ".py" in name.partition("::")[0] and file:
        name = f"{project.folder}/{name}"
    return Failure(name.strip(), detail.replace(f"file://{root}", "").replace(root, ""), path, line)
