import pytest

from tests.tools.calling import new_context


@pytest.fixture
def context(tmp_path):
    return new_context(tmp_path, timeout=200)
