import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.krebs_site.launcher.tasks import approve_and_finish, model_settings, start_task_that_waits
from tests.support.stack import Stack

REPOSITORY = Path(__file__).parents[3]


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def wheel(folder):
    uv("build", "--out-dir", folder, REPOSITORY)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{REPOSITORY.as_uri()}"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", [wheel, pytest.param(git_url, marks=pytest.mark.package)])
def test_an_installed_krebs_does_a_whole_task(source, tmp_path, model_server):
    venv = tmp_path / "venv"
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, "--constraint", REPOSITORY / "constraints.txt", source(tmp_path))

    with Stack(model_settings(model_server), program=venv / "bin/krebs") as stack:
        approve_and_finish(stack, start_task_that_waits(stack))
        assert httpx2.get(stack.url, follow_redirects=True).status_code == 200
        for asset in (REPOSITORY / "static").rglob("*.css"):
            assert httpx2.get(f"{stack.url}/{asset.relative_to(REPOSITORY)}").status_code == 200
