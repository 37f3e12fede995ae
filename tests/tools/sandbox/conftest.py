from uuid import uuid4

import pytest

from tools.context import ToolContext
from tools.sandbox.jobs import end_jobs


@pytest.fixture
def context(tmp_path):
    (tmp_path / "workspace").mkdir()
    context = ToolContext(workspace=tmp_path / "workspace", home=tmp_path / "home", timeout=60)
    yield context
    end_jobs(context.run_id)


@pytest.fixture
def sleeper():
    """A long sleep that no other test runs, so that it can be told from theirs."""
    return f"sleep 300.{uuid4().int % 10**9}"
