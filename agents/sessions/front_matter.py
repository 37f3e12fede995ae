"""The YAML at the head of a session file."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import yaml

from agents.core.errors import Invalid
from agents.core.yaml_loader import BoundedLoader
from agents.models import Session
from memory.storable import storable

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
BLOCK = re.compile(r"^---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.MULTILINE | re.DOTALL)
LARGEST = 1_000_000
# These are read as they are written, where YAML would take `off` for false and `007` for a number.
FIELDS = (
    *("sessionId", "createdAt", "updatedAt", "sessionKey", "agentId", "model", "modelProvider"),
    *("inputTokens", "outputTokens", "totalTokens", "thinkingLevel", "verboseLevel"),
    *("title", "sessionModel", "escaped"),
)
SPELLINGS = {name.lower(): name for name in FIELDS}


def write(session: Session) -> str:
    fields = {
        "sessionId": str(session.id),
        "createdAt": (session.created_at - EPOCH) // MILLISECOND,
        "updatedAt": (session.updated_at - EPOCH) // MILLISECOND,
        "sessionKey": session.key,
        "agentId": str(session.agent_id),
        "model": session.model.partition("/")[2],
        "modelProvider": session.provider,
        "inputTokens": session.input_tokens,
        "outputTokens": session.output_tokens,
        "totalTokens": session.total_tokens,
        "thinkingLevel": session.thinking_level,
        "verboseLevel": session.verbosity,
        "escaped": True,
    }
    extras = {"title": session.title, "sessionModel": session.model_override, "metadata": session.metadata}
    fields |= {name: value for name, value in extras.items() if value}
    return f"---\n{yaml.dump(fields, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=LARGEST)}---\n"


class Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Only between double quotes does every character come back as it was.
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if data.isprintable() else '"')


Dumper.add_representer(str, Dumper.represent_str)


class Loader(BoundedLoader):
    # As many as a session's metadata can hold.
    deepest, most_values = 300, 70_000


def read(head: str) -> tuple[dict[str, str], dict[str, Any], str]:
    """From all that precedes the first message: the FIELDS that have a value, the other entries, and any prose."""
    if len(head) > LARGEST:
        raise Invalid(f"More than {LARGEST:,} characters come before the first message.", field="file")
    block = BLOCK.search(head)
    prose = (head[: block.start()] + head[block.end() :] if block else head).strip()
    if re.search(r"^\s*session(Id|Key):", prose, re.MULTILINE):
        raise Invalid("Put the front matter between two lines that hold only ---.", field="file")
    fields, others = load(block[1], head.count("\n", 0, block.start(1)) + 1) if block else ({}, {})
    if isinstance(others.get("metadata"), dict):
        metadata = others.pop("metadata")
        others |= metadata
    return fields, others, storable(prose)


def load(text: str, first_line: int) -> tuple[dict[str, str], dict[str, Any]]:
    fields, others = {}, {}
    try:
        loader = Loader(text)
        root = loader.get_single_node()
        if root is not None and not isinstance(root, yaml.MappingNode):
            raise Invalid("The front matter must be lines of the form `name: value`.", field="file")
        for key, node in root.value if root else ():
            name = SPELLINGS.get(re.sub(r"[ _-]", "", str(key.value).lower()))
            if not (name and isinstance(node, yaml.ScalarNode)):
                others[str(loader.construct_document(key))] = loader.construct_document(node)
            elif node.value and not node.tag.endswith(":null"):
                fields[name] = node.value
        return storable(fields), storable(others)
    except yaml.MarkedYAMLError as error:
        line = first_line + (error.problem_mark.line if error.problem_mark else 0)
        raise Invalid(f"Line {line}: the front matter is not YAML ({error.problem}).", field="file") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Invalid(f"The front matter cannot be read ({str(error)[:200]}).", field="file") from error


def count(fields: dict[str, str], name: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", written := fields.get(name, "0").strip()):
        raise Invalid(f"{name} is {written[:40]!r}. Write a whole number in digits only.", field="file")
    return int(written)


def moment(fields: dict[str, str], name: str, otherwise: datetime) -> datetime:
    if not (written := fields.get(name, "").strip()):
        return otherwise
    # Fewer digits are more likely seconds than a day in 1970.
    if re.fullmatch(r"[0-9]{12,13}", written):
        return EPOCH + int(written) * MILLISECOND
    with suppress(ValueError, OverflowError):
        if (parsed := datetime.fromisoformat(written)).tzinfo:
            return parsed.astimezone(UTC)
    raise Invalid(f"{name} is {written[:40]!r}. Write milliseconds since 1970, such as 1767225600000.", field="file")
