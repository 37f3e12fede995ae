"""An agent's settings and policy as YAML, in the names that the REST API uses."""

import re
from typing import Any

import yaml
from django.utils.encoding import force_bytes

from agents.actions.agents import POLICY_PARTS, TRAITS
from agents.core.errors import Invalid, refuse_unknown
from agents.core.yaml_loader import BoundedLoader
from agents.models import Agent
from agents.policy.documents import policy_document
from agents.policy.drafts import default_document

VERSION = 2
LARGEST_BYTES = 2_000_000
KEYS = ("version", *TRAITS, *POLICY_PARTS, "behavior")


class Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Only between double quotes does every character come back as it was.
        style = None if data.isprintable() else "|" if data.replace("\n", "").isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


Dumper.add_representer(str, Dumper.represent_str)


def write(agent: Agent) -> str:
    """Of the permissions, the behavior and the sandbox, only what differs from the defaults."""
    policy, usual = policy_document(agent), default_document()["permissions"]
    values = {"version": VERSION} | {name: getattr(agent, name) for name in TRAITS}
    values |= {
        "autonomy_level": policy["autonomy_level"],
        "permissions": {name: value for name, value in policy["permissions"].items() if value != usual[name]},
        "behavior": agent.behavior,
        "sandbox": policy["sandbox"],
    }
    return dumped({name: value for name, value in values.items() if value not in ("", {})})


def dumped(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=120)


class Loader(BoundedLoader):
    """Reads plain values as YAML 1.2 does: to 1.1, `off` is false, `010` is 8 and `12:30` is 750."""

    yaml_implicit_resolvers: dict[Any, Any] = {}
    deepest, most_values = 20, 25_000

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """YAML's readers let the later of two keys win, which would drop a deny list unseen."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if str(key.value) in seen:
                raise fault(key.start_mark, f"{str(key.value)[:60]} is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for kind, spelling in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]{0,17})",
    "float": r"-?[0-9]+\.[0-9]+([eE][-+][0-9]+)?",
}.items():
    Loader.add_implicit_resolver(f"tag:yaml.org,2002:{kind}", re.compile(rf"(?:{spelling})\Z"), None)


def fault(mark: Any, problem: str) -> Invalid:
    return Invalid(f"Line {mark.line + 1 if mark else 1} cannot be read: {problem}.", field="file")


def likely_cause(said: str, content: bytes | str) -> str:
    if "alias" in said:
        return ". A value that starts with * needs quotes"
    if "cannot start any token" in said:
        return ". Indent with spaces, not tabs, leave out ``` lines, and quote a value that starts with @, % or `"
    if "\xa0".encode() in force_bytes(content):
        return ". The file has no-break spaces, as text from a web page does. Replace them with plain ones"
    return ""


def read(content: bytes | str) -> dict[str, Any]:
    """What `create_agent` takes, which checks the values. A key with no value counts as left out."""
    if len(content) > LARGEST_BYTES:
        raise Invalid(f"An agent's file has at most {LARGEST_BYTES:,} bytes.", field="file")
    try:
        values = Loader(content).get_single_data()
    except yaml.MarkedYAMLError as error:
        if "flow level" in str(error.context):  # libyaml reads ahead, and meets its own limit first.
            raise fault(error.problem_mark, f"it is nested more than {Loader.deepest} deep") from error
        said = ", ".join(filter(None, [error.context, error.problem]))
        raise fault(error.problem_mark, said + likely_cause(said, content)) from error
    except yaml.YAMLError as error:
        raise Invalid("The file is not UTF-8 text, or holds a control character.", field="file") from error
    refuse_unknown(values, KEYS, "An agent's file")
    if (version := str(values.pop("version", VERSION))) not in ("1", str(VERSION)):
        raise Invalid(f"This Krebs reads versions 1 and {VERSION} of an agent's file.", field="file")
    if isinstance(values.get("permissions"), dict):
        values["permissions"] = given(values["permissions"])
    return given(asking_as_before(with_someone_to_ask(values)) if version == "1" else values)


def asking_as_before(values: dict[str, Any]) -> dict[str, Any]:
    """In version 1, `dangerous_ops` also asked before shell commands."""
    permissions = values.get("permissions") or {}
    rules = permissions.get("confirm_rules", ["dangerous_ops"]) if isinstance(permissions, dict) else None
    if not isinstance(rules, list) or "dangerous_ops" not in rules or "shell_commands" in rules:
        return values
    return values | {"permissions": permissions | {"confirm_rules": [*rules, "shell_commands"]}}


def with_someone_to_ask(values: dict[str, Any]) -> dict[str, Any]:
    """Version 1 let an unattended agent require approved plans. Such an agent opens as `manual`, which can ask."""
    behavior = values.get("behavior")
    wants_approval = isinstance(behavior, dict) and behavior.get("plan_approval") is True
    if wants_approval and values.get("autonomy_level") == "fully_autonomous":
        return values | {"autonomy_level": "manual"}
    return values


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
