"""How an action says no. Pages, the API and the CLI each show these in their own way."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pydantic
from django.core.exceptions import ValidationError


class Refused(Exception):
    """The message is written for a person, and names the fix."""

    code = "refused"

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.details = details


class Invalid(Refused):
    """The input is wrong. `details["field"]` names the part, when one part is to blame."""

    code = "invalid"


class Forbidden(Refused):
    code = "forbidden"


class Conflict(Refused):
    """The request is sound, but not in the state that things are in now."""

    code = "conflict"


@contextmanager
def validating(field: str = "") -> Iterator[None]:
    """Turn Django's and pydantic's validation errors into Invalid."""
    try:
        yield
    except pydantic.ValidationError as error:
        problems = (f"{'.'.join(map(str, (field, *e['loc']))).strip('.')}: {e['msg']}" for e in error.errors())
        raise Invalid("; ".join(problems), field=field) from error
    except ValidationError as error:
        name, messages = (
            next(iter(error.message_dict.items())) if hasattr(error, "error_dict") else (field, error.messages)
        )
        name = field if name == "__all__" else name
        raise Invalid(f"{name}: {messages[0]}" if name else messages[0], field=name) from error
