"""The checks of `krebs doctor`. Each module here has a `check()` that yields findings."""

import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module


@dataclass(frozen=True)
class Finding:
    """A finding with a fix is a problem; Krebs works without the fix if it is `optional`."""

    subject: str
    detail: str
    fix: str = ""
    optional: bool = False

    @property
    def failed(self) -> bool:
        return bool(self.fix) and not self.optional


def examine() -> Iterator[Finding]:
    about_database = list(_findings("database"))
    yield from about_database
    yield from _findings("broker")
    if any(finding.failed for finding in about_database):
        return  # The rest read it.
    for module in pkgutil.iter_modules(__path__):
        if module.name not in ("database", "broker"):
            yield from _findings(module.name)


def _findings(name: str) -> Iterator[Finding]:
    try:
        yield from import_module(f"{__name__}.{name}").check()
    except Exception as error:  # One broken check must not hide the others.
        yield Finding(name.capitalize(), f"the check failed with {error!r}", "Fix that, then run `krebs doctor` again.")
