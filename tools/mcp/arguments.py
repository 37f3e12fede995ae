"""A server's JSON Schema, in the form in which Krebs's own tools declare their parameters."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, validators
from jsonschema.exceptions import best_match
from pydantic import BaseModel, ConfigDict, model_validator
from referencing import Registry

# Providers refuse a whole request for one tool that has these at the top of its schema. They are still checked.
NOT_OFFERED = ("anyOf", "oneOf", "allOf", "not", "enum", "$schema")
PARAMETER_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def check_schema(schema: dict[str, Any]) -> None:
    """Raises ValueError for one that would make a provider refuse every request of the agent."""
    try:
        Draft202012Validator.check_schema(schema, format_checker=None)
    except (SchemaError, RecursionError) as error:
        raise ValueError("its parameters are not valid JSON Schema 2020-12") from error
    if schema.get("type") != "object":
        raise ValueError("its parameters are not an object")
    if not all(map(PARAMETER_NAME.fullmatch, schema.get("properties", ()))):
        raise ValueError("providers do not take the name of one of its parameters")


# A server's regular expressions are left to the server: they are in another dialect, and could run for ever.
_Validator = validators.extend(
    Draft202012Validator, dict.fromkeys(("pattern", "patternProperties", "additionalProperties"), lambda *_: None)
)


@lru_cache(maxsize=2048)
def parameters_from(schema_text: str) -> type[BaseModel]:
    schema = json.loads(schema_text)
    # With an empty registry, a reference to a URL is never fetched.
    validator = _Validator(schema, registry=Registry())

    def fault_in(arguments: dict[str, Any]) -> str:
        with suppress(Exception):  # What cannot be checked here, such as a broken reference, the server checks.
            if error := best_match(validator.iter_errors(arguments)):
                return f"{'.'.join(map(str, error.path))} {error.message[:300]}".strip()
        return ""

    class Arguments(BaseModel):
        model_config = ConfigDict(extra="allow")

        @model_validator(mode="before")
        @classmethod
        def fit_the_schema(cls, given: dict[str, Any]) -> dict[str, Any]:
            if not fault_in(given):
                return given
            # Models send null for what they mean to leave out.
            given = {name: value for name, value in given.items() if value is not None}
            if fault := fault_in(given):
                raise ValueError(fault)
            return given

        @classmethod
        def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
            offered = {key: value for key, value in json.loads(schema_text).items() if key not in NOT_OFFERED}
            properties = offered.get("properties", {}).items()
            return offered | {
                "properties": {name: {} if each is True else each for name, each in properties if each is not False}
            }

    return Arguments
