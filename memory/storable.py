"""The one place where outside text is made fit for PostgreSQL and JSON."""

import math
import re
from collections.abc import Mapping
from typing import Any

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable_text(text: str) -> str:
    return UNSTORABLE.sub("\ufffd", text)


def storable(value: Any) -> Any:
    """Plain JSON data. What JSON cannot hold (NaN, a decimal, a date) becomes its text."""
    if isinstance(value, str):
        return storable_text(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, Mapping):
        return {storable_text(str(key)): storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item) for item in value]
    return storable_text(str(value))
