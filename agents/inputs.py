"""Checks on the shape of what an action is given."""

from typing import Any

from agents.errors import Invalid

MOST_ENTRIES = 2000


def texts(name: str, value: Any) -> list[str]:
    if not isinstance(value, list) or len(value) > MOST_ENTRIES or not all(isinstance(item, str) for item in value):
        raise Invalid(f"{name} is a list of at most {MOST_ENTRIES:,} strings.", field=name)
    return value


def refuse_unknown(given: Any, known: Any, field: str) -> None:
    if not isinstance(given, dict):
        raise Invalid(f"{field} is a mapping of names to values.", field=field)
    if unknown := [name for name in given if name not in known]:
        raise Invalid(f"{field} has no {unknown[0]!r}. It has: {', '.join(known)}.", field=field)


def require_choice(field: str, value: Any, choices: list[str]) -> None:
    if value not in choices:
        raise Invalid(f"{field}: {value!r} is not one of {', '.join(choices)}.", field=field)
