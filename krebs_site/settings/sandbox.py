"""Sandboxes."""

from pathlib import Path

from krebs_site.settings.environment import ENV_FILE, env

# Hidden from commands even when a workspace or a mount contains them. KREBS_HOME always is.
KREBS_PRIVATE_PATHS = [ENV_FILE, *map(Path, env.list("KREBS_PRIVATE_PATHS", default=[]))]

# Folders with one installation in each subfolder. A workspace's `.venv` can have these mounted and nothing else.
KREBS_PYTHON_ROOTS = [
    Path(root).expanduser()
    for root in env.list(
        "KREBS_PYTHON_ROOTS",
        default=[
            f"{env.str('PYENV_ROOT', '~/.pyenv')}/versions",
            env.str("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python"),
            "~/.local/share/mise/installs/python",
            "~/.asdf/installs/python",
        ],
    )
]
KREBS_NODE_ROOTS = [
    Path(root).expanduser()
    for root in env.list(
        "KREBS_NODE_ROOTS",
        default=["~/.nvm/versions/node", "~/.local/share/mise/installs/node", "~/.asdf/installs/nodejs"],
    )
]

KREBS_DOCKER_HOST = env.str("DOCKER_HOST", "unix:///var/run/docker.sock")
KREBS_DOCKER_IMAGE = env.str("KREBS_DOCKER_IMAGE", "python:3.12-slim")
KREBS_DOCKER_CGROUP_PARENT = env.str("KREBS_DOCKER_CGROUP_PARENT", "")
