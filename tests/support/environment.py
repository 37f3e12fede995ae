import os

import pytest

# What conftest took out of the environment, so that no test reaches a real provider by accident.
REMOVED = {}


def live_setting(name):
    """For tests marked `live`: the developer's own value of a setting. Skips the test when there is none."""
    return REMOVED.get(name) or os.environ.get(name) or pytest.skip(f"{name} is not set")
