"""Sandboxes whose first process is a child of the worker."""

import marshal
import os
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from functools import cache

from tools.memory_file import memory_file
from tools.results import ToolError
from tools.sandbox import identity
from tools.sandbox.interpreters import BASE_PYTHON
from tools.sandbox.plan import INSIDE, Access, Plan, Sandbox, Started

INTERPRETER = (str(BASE_PYTHON), "-S", "-B", "-X", "utf8")
KILL_SECONDS = 5.0


@cache
def _compiled_init() -> bytes:
    """Compiling it would be an eighth of every start, and an installation may have no cache of bytecode."""
    script = INSIDE / "init.py"
    return marshal.dumps(compile(script.read_bytes(), script, "exec", dont_inherit=True))


class Local(Sandbox):
    _process: subprocess.Popen[bytes] | None = None

    def spawn(self, wrapper: Sequence[str] = (), descriptors: Sequence[int] = ()) -> Started:
        control, theirs = socket.socketpair()
        with theirs, os.fdopen(memory_file(_compiled_init())) as code:
            start = f"import marshal, sys; sys.path[0] = {str(INSIDE)!r}; "
            start += f"exec(marshal.loads(open({code.fileno()}, 'rb').read()))"
            self._process = subprocess.Popen(
                [*wrapper, *INTERPRETER, "-c", start],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={"LC_ALL": "C"},  # Spares Python the search for a locale.
                cwd="/",
                pass_fds=[*descriptors, code.fileno()],
                start_new_session=True,
            )
        self._identity = identity.of_process(self._process.pid)
        return Started(control, self._identity)

    def leave(self) -> None:
        """In place of `close`, once its command has ended. Unmounting an overlay waits for the whole disk."""
        process, self._process = self._process, None
        if process:
            threading.Thread(target=process.communicate, name="sandbox-exit", daemon=True).start()

    def close(self) -> str:
        if not self._process or self._process.returncode is not None:
            return ""
        try:
            complaint = self._process.communicate(timeout=0.1)[1]
        except subprocess.TimeoutExpired:
            identity.kill(self._identity, time.monotonic() + KILL_SECONDS)
            try:
                complaint = self._process.communicate(timeout=KILL_SECONDS)[1]
            except subprocess.TimeoutExpired:
                self.leave()
                return ""
        return complaint.decode(errors="replace").strip()


def refuse_moved_mounts(plan: Plan, mechanism: str) -> None:
    for area in plan.areas:
        if area.source != area.target.resolve():
            raise ToolError(
                f"{mechanism} cannot show {area.source} at {area.target}, so nothing was run. "
                "That takes bubblewrap or the docker sandbox."
            )


class Unconfined(Local):
    mechanism = "none"
    title = "`none`"
    description = "Commands are not confined: they can read, write and reach all that the server can."
    # A job must not change the workspace, which it could not prevent.
    hides_files = has_jobs = False
    network = "open"

    def start(self, plan: Plan) -> Started:
        refuse_moved_mounts(plan, "The sandbox none")
        for area in plan.areas:
            if area.ruled and area.access != Access.WRITE:
                raise ToolError(
                    f"The sandbox none cannot protect {area.target} as the policy demands, so nothing was run. "
                    "An administrator can choose the process sandbox, or lift the rule."
                )
        started = self.spawn()
        started.own_network = False
        return started
