import time

import psutil

from tools.builtin.shell import shell
from tools.policy.rules import Policy
from tools.sandbox.settings import SandboxSettings


def sh(context, command, **arguments):
    return shell.function(context, command=command, **arguments)


def rules(context, **lists):
    context.policy = Policy(**{name: tuple(v) if isinstance(v, list) else v for name, v in lists.items()})


def limits(context, **values):
    context.sandbox = SandboxSettings(**context.sandbox.model_dump() | values)


def put(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def is_running(command):
    return any(process.info["cmdline"] == command.split() for process in psutil.process_iter(["cmdline"]))


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.02)
