"""The JSON that says where an agent's files live."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.module_loading import import_string
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, field_validator

from tools.backends.custom import missing_methods


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Filesystem(Part):
    kind: Literal["filesystem"] = "filesystem"
    # Empty for the workspace's own folder at this route.
    root: str = ""


class State(Part):
    kind: Literal["state"]


class Store(Part):
    kind: Literal["store"]
    # Empty for one of the agent's own.
    namespace: str = Field("", max_length=200)


class Custom(Part):
    kind: Literal["custom"]
    path: str
    options: dict[str, Any] = {}


class Wrapped(Part):
    kind: Literal["read_only", "encrypted"]
    backend: "Description" = Filesystem()


class Composite(Part):
    kind: Literal["composite"]
    default: "Description" = Filesystem()
    routes: dict[str, "Description"]

    @field_validator("routes")
    @classmethod
    def tidy_prefixes(cls, routes: dict[str, "Description"]) -> dict[str, "Description"]:
        tidied = {prefix.strip().strip("/").removeprefix("./"): backend for prefix, backend in routes.items()}
        if len(tidied) < len(routes):
            raise ValueError("two routes name the same folder")
        for prefix in tidied:
            if {"", ".", ".."} & set(prefix.split("/")) or "\\" in prefix:
                raise ValueError(f"a route is a folder such as notes/team, not {prefix!r}")
        return tidied


Leaf = Filesystem | State | Store | Custom
Description = Annotated[Leaf | Wrapped | Composite, Field(discriminator="kind")]
DESCRIPTION: TypeAdapter[Description] = TypeAdapter(Description)


def parse(value: Mapping[str, Any]) -> Description:
    return DESCRIPTION.validate_python(value) if value else Filesystem()


def leaves(
    part: Description, prefix: str = ".", wrappers: frozenset[str] = frozenset()
) -> Iterator[tuple[str, Leaf, frozenset[str]]]:
    """Each place that holds files, with its prefix and the wrappers around it."""
    if isinstance(part, Wrapped):
        yield from leaves(part.backend, prefix, wrappers | {part.kind})
    elif isinstance(part, Composite):
        yield from leaves(part.default, prefix, wrappers)
        for route, backend in part.routes.items():
            yield from leaves(backend, os.path.normpath(f"{prefix}/{route}"), wrappers)
    else:
        yield prefix, part, wrappers


def validate_backend(value: Any) -> None:
    """A validator for the form and model fields that hold a description."""
    try:
        found = list(leaves(parse(value)))
    except pydantic.ValidationError as error:
        raise ValidationError(
            [f"{'.'.join(map(str, problem['loc'])) or 'backend'}: {problem['msg']}" for problem in error.errors()]
        ) from None
    if len({prefix for prefix, _, _ in found}) < len(found):
        raise ValidationError("Two routes name the same folder.")
    for _, leaf, _ in found:
        if isinstance(leaf, Filesystem) and leaf.root:
            validate_root(Path(leaf.root))
        elif isinstance(leaf, Custom):
            validate_dotted_path(leaf.path)


def validate_root(root: Path) -> None:
    if not root.is_absolute() or not root.is_dir():
        raise ValidationError(f"The root {root} must be the absolute path of a folder that exists.")
    real = root.resolve()
    for own in (settings.KREBS_HOME, settings.KREBS_CACHE):
        if real.is_relative_to(own) or own.is_relative_to(real):
            raise ValidationError(f"The root {root} overlaps Krebs's own data. Choose another folder.")


def validate_dotted_path(dotted_path: str) -> None:
    try:
        target = import_string(dotted_path)
    except (ImportError, ValueError, TypeError) as error:
        raise ValidationError(f"{dotted_path} cannot be imported: {error}") from None
    if missing := missing_methods(target):
        raise ValidationError(f"{dotted_path} is no file backend: it lacks {', '.join(missing)}.")
