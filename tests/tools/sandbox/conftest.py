from uuid import uuid4

import pytest

from tests.tools.sandbox.engine import IMAGE, podman
from tests.tools.sandbox.support import limits, serving
from tools.context import ToolContext
from tools.sandbox import interpreters
from tools.sandbox.jobs import end_jobs
from tools.sandbox.kinds import bubblewrap
from tools.sandbox.settings import Mount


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


@pytest.fixture
def site(tmp_path):
    with serving(tmp_path / "site") as server:
        yield server


@pytest.fixture
def other_site(tmp_path):
    with serving(tmp_path / "other-site") as server:
        yield server


@pytest.fixture
def landlock(tmp_path, monkeypatch):
    """A host whose bubblewrap fails as it does where user namespaces are refused."""
    refused = tmp_path / "bwrap"
    refused.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
    refused.chmod(0o755)
    monkeypatch.setattr(bubblewrap, "program", lambda name: str(refused))


@pytest.fixture(scope="session")
def engine():
    with podman() as started:
        yield started


@pytest.fixture
def docker(context, engine, settings):
    settings.KREBS_DOCKER_HOST, client = engine
    settings.KREBS_DOCKER_CGROUP_PARENT = "."
    mounts = [interpreters.read_only("/usr"), Mount(source="/etc/alternatives", target="/etc/alternatives")]
    limits(context, kind="docker", image=IMAGE, mounts=mounts)
    return client


@pytest.fixture
def mechanism(request):
    """Parametrised indirectly with bubblewrap, landlock or docker."""
    if request.param != "bubblewrap":
        request.getfixturevalue(request.param)
    return request.param
