"""Reading what an administrator typed about a server. Each function raises ValueError with the fix."""

import re
import shlex
from collections.abc import Callable

PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if line]


def words(command: str) -> list[str]:
    try:
        found = shlex.split(re.sub(r"\\\r?\n", " ", command))
    except ValueError as error:
        raise ValueError(f"The command cannot be read: {error}.") from error
    if not found:
        raise ValueError("Give the command that starts the server.")
    if PLACEHOLDER.search(command):
        raise ValueError("Other processes can read a command line. Pass secrets in the environment.")
    return found


def variables(text: str) -> dict[str, str]:
    pairs = _pairs(text, r"(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(.*)", "NAME=value")
    return {name: re.sub(r"""^(["'])(.*)\1$""", r"\2", value) for name, value in pairs.items()}


def headers(text: str) -> dict[str, str]:
    return _pairs(text, r"([\w-]+)\s*:\s*([ -~]*)", "Name: value, in ASCII")


def filled(values: dict[str, str], secret: Callable[[str], str]) -> dict[str, str]:
    """Puts a secret's value in place of each `{{NAME}}`."""
    return {name: PLACEHOLDER.sub(lambda found: secret(found[1]), value) for name, value in values.items()}


def _pairs(text: str, pattern: str, form: str) -> dict[str, str]:
    pairs = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if found := re.fullmatch(pattern, line, re.ASCII):
            pairs[found[1]] = found[2]
        elif line and not line.startswith("#"):
            raise ValueError(f"Write line {number} as {form}.")
    return pairs
