"""A podman of the tests' own, which serves the Docker API."""

import io
import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import docker
import pytest

from tests.tools.sandbox.support import eventually

IMAGE = "localhost/krebs-test:latest"
CONFIGURATION = """
[containers]
cgroups = "no-conmon"
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "{runtime}"
[engine.runtimes]
runsc = ["{folder}/runsc"]
"""
# Podman gives a container without a network no namespace that runsc would accept.
RUNSC = f'#!/bin/sh\nexec /usr/bin/runsc --network=none --ignore-cgroups={bool(os.geteuid())} "$@"\n'


@contextmanager
def podman(runtime="runc"):
    """Its image holds little but links into /usr, which the tests mount from the host."""
    for program in ("podman", runtime, *(["newuidmap"] if os.geteuid() else [])):
        if not shutil.which(program):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    with tempfile.TemporaryDirectory(prefix="podman-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "containers.conf").write_text(CONFIGURATION.format(runtime=runtime, folder=folder))
        (folder / "runsc").write_text(RUNSC)
        (folder / "runsc").chmod(0o755)
        places = [f"--{option}={folder / option}" for option in ("root", "runroot", "tmpdir")]
        address = f"unix://{folder}/socket"
        command = ["podman", *places, "--storage-driver=vfs", "system", "service", "--time=1800", address]
        environment = os.environ | {"CONTAINERS_CONF": str(folder / "containers.conf")}
        with subprocess.Popen(command, env=environment, cwd=folder, start_new_session=True) as service:
            try:
                eventually((folder / "socket").exists)
                client = docker.DockerClient(address, version="auto")
                client.api.import_image_from_data(_root_file_system(), *IMAGE.split(":"))
                yield address, client
            finally:
                # Without root, podman starts itself again, and leaves a process to hold its user namespace.
                os.killpg(service.pid, signal.SIGTERM)
                for pause in folder.glob("tmpdir/pause.pid"):
                    os.kill(int(pause.read_text()), signal.SIGKILL)


def _root_file_system():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in ("usr", "etc", "tmp", "bin", "lib", "lib64", "sbin", "etc/alternatives"):
            tar.add(f"/{name}", name, recursive=False) if os.path.lexists(f"/{name}") else None
    return archive.getvalue()
