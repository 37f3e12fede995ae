"""Public test material that is kept beside the repository, not in it."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3] / "shared" / "data"


def outside_data(name):
    """The path of a folder or file. Skips the test when it is absent."""
    if not (ROOT / name).exists():
        pytest.skip(f"the public data set {name} is absent", allow_module_level=True)
    return ROOT / name
