import pkgutil
from importlib import import_module
from typing import Any

from krebs_site import dashboard


def collect(attribute: str) -> list[Any]:
    """The named list of every page module, joined."""
    modules = [import_module(found.name) for found in pkgutil.iter_modules(dashboard.__path__, "krebs_site.dashboard.")]
    return [pattern for module in modules for pattern in getattr(module, attribute, [])]
