import json
import os
import tarfile
import zipfile
from uuid import uuid4

import pytest

from tests.support.e2b import E2B
from tests.tools.sandbox.engine import IMAGE, podman
from tests.tools.sandbox.support import limits, put, rules, serving
from tools.context import ToolContext
from tools.policy.rules import PermissionLevel
from tools.sandbox import interpreters
from tools.sandbox.e2b_service import end_if_idle, sessions_with_a_machine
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
def index(site):
    """The package `greeting`, for pip and for npm."""
    wheel = "greeting-1.0-py3-none-any.whl"
    put(site.folder, {"simple/greeting/index.html": f'<!DOCTYPE html><a href="/{wheel}">{wheel}</a>'})
    with zipfile.ZipFile(site.folder / wheel, "w") as archive:
        archive.writestr("greeting.py", "WORD = 'hello'")
        archive.writestr("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        archive.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("greeting-1.0.dist-info/RECORD", "")
    manifest = '{"name": "greeting", "version": "1.0.0"}'
    put(site.folder, {"package/package.json": manifest, "package/index.js": "exports.word = 'hello'"})
    with tarfile.open(site.folder / "greeting.tgz", "w:gz") as archive:
        archive.add(site.folder / "package", "package")
    versions = {"1.0.0": {**json.loads(manifest), "dist": {"tarball": f"{site.url}/greeting.tgz"}}}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    put(site.folder, {"greeting": json.dumps(listing)})
    return site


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


@pytest.fixture(scope="session")
def gvisor():
    with podman("runsc") as started:
        yield started


def use_engine(context, settings, engine, **values):
    settings.KREBS_DOCKER_HOST, client = engine
    # Only root may make a cgroup of its choice.
    settings.KREBS_DOCKER_CGROUP_PARENT = "" if os.geteuid() else "."
    mounts = [interpreters.read_only("/usr"), Mount(source="/etc/alternatives", target="/etc/alternatives")]
    limits(context, kind="docker", image=IMAGE, mounts=mounts, **values)
    return client


@pytest.fixture
def docker(context, engine, settings):
    return use_engine(context, settings, engine)


@pytest.fixture
def runtime(context, gvisor, settings):
    return use_engine(context, settings, gvisor, runtime="runsc")


@pytest.fixture
def e2b_service(tmp_path_factory, settings, monkeypatch):
    with E2B(tmp_path_factory.mktemp("e2b"), interpreters.program("bwrap")) as service:
        for name, value in service.environment.items():
            monkeypatch.setenv(name, value)
        settings.KREBS_E2B_API_KEY = service.environment["E2B_API_KEY"]
        yield service
        for session_id in sessions_with_a_machine():
            end_if_idle(session_id, is_wanted=False)


@pytest.fixture
def e2b(context, e2b_service):
    limits(context, kind="e2b")
    return e2b_service


@pytest.fixture
def none(context):
    limits(context, kind="none")
    rules(context, level=PermissionLevel.ADMIN)


@pytest.fixture
def mechanism(request):
    """Parametrised indirectly with the name of one."""
    if request.param != "bubblewrap":
        request.getfixturevalue(request.param)
    return request.param
