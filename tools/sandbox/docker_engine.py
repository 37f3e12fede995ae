"""The connection to the container engine on this host."""

import os
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from django.conf import settings as site

from tools.results import ToolError

if TYPE_CHECKING:
    from docker import DockerClient


LABEL = "krebs.sandbox"
START_SECONDS = 60


@cache
def engine(address: str) -> tuple["DockerClient", str]:
    """The client, and the user in a container whose files belong to the server's user."""
    import docker

    if not address.startswith("unix://"):
        raise ToolError(f"DOCKER_HOST is {address}. The engine must be on this host: set it to unix:///PATH.")
    try:
        client = docker.DockerClient(address, version="auto", timeout=START_SECONDS, max_pool_size=64)
        about = client.info()
    except (docker.errors.DockerException, OSError) as error:
        raise ToolError(unreachable(address)) from error
    with suppress(OSError):  # What workers that died left behind.
        client.containers.prune({"label": LABEL, "until": "1h"})
    # Podman has a field for it, and Docker a security option.
    rootless = about.get("Rootless") or "name=rootless" in (about.get("SecurityOptions") or ())
    return client, "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"


def unreachable(address: str) -> str:
    return f"No container engine answers at {address}. Start Docker or `podman system service`, or set DOCKER_HOST."


def remove_container(container_id: str) -> bool:
    """False if it may still run."""
    from docker.errors import NotFound

    try:
        api = engine(site.KREBS_DOCKER_HOST)[0].api
        with suppress(OSError):  # It has ended. Podman would wait for it before a forced removal.
            api.kill(container_id)
        api.remove_container(container_id, force=True, v=True)
    except NotFound:
        pass
    except (ToolError, OSError):
        return False
    return True
