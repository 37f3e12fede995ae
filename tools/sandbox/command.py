"""Runs one command in the agent's sandbox."""

import codecs
import marshal
import os
import selectors
import signal
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from string import Template
from typing import Any

from tools.disk import DiskWatch, drop_ballast_if_full
from tools.masking import Masker
from tools.memory_file import memory_file
from tools.output import KEPT_PER_OUTPUT, Capture
from tools.policy import network
from tools.policy.rules import PermissionLevel
from tools.results import ToolError
from tools.sandbox import git, identity, loopback, proxy
from tools.sandbox.areas import innermost
from tools.sandbox.completed import Completed, hints, why_ended, why_spoiled
from tools.sandbox.context import BaseContext
from tools.sandbox.folders import temporary_folder
from tools.sandbox.git_credentials import credentials_in
from tools.sandbox.kinds import choose
from tools.sandbox.layout import lay_out
from tools.sandbox.mirror import Mirror
from tools.sandbox.plan import Access, Plan
from tools.sandbox.settings import Mount
from tools.sandbox.shell_state import ShellState
from tools.sandbox.terminal import Escapes, Screen
from tools.sandbox.workspace import lend_allowed_folders, workspace_path

POLL_SECONDS = 0.05
# How long the sandbox has to stop by itself, and report, before it is killed from outside.
GRACE_SECONDS = 0.15
KILL_SECONDS = 5
MAX_STREAMED = 200_000
MAX_ARGUMENT_BYTES = 131_000
# For a command whose input is a socket. This makes that its output too, and leaves what it logs to be captured.
ANSWER_ON_INPUT = ("/bin/sh", "-c", 'exec "$@" >&0', "sh")


def run_command(
    context: BaseContext,
    argv: Sequence[str],
    *,
    cwd: str = ".",
    env: Mapping[str, str] | None = None,
    stdin: str | bytes | None = None,
    timeout: float | None = None,
    extra_mounts: Sequence[Mount] = (),
    read_only: bool = False,
    shared: bool = False,
) -> Completed:
    """Raises ToolError if it cannot be confined. `timeout` can only shorten the context's.

    `shared` is for the agent's own work, which reaches the servers of the run's jobs, and has its session's shell.
    """
    command = Command(context, min(timeout or context.timeout, context.timeout))
    command.start(argv, cwd=cwd, env=env, stdin=stdin, extra_mounts=extra_mounts, read_only=read_only, shared=shared)
    return command.finish()


class Command:
    """`finish` must follow a `start` that returned. It may do so in another thread."""

    def __init__(self, context: BaseContext, timeout: float, *, max_streamed: int = MAX_STREAMED) -> None:
        self._context = context
        self._timeout = timeout
        self._max_streamed = max_streamed
        self._capture = Capture(context.session_id)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._escapes, self._screen, self._printed = Escapes(), Screen(), 0
        self._proxy: proxy.Proxy | None = None
        self._mirror: Mirror | None = None
        self._report = b""
        self._reason = ""

    def start(
        self,
        argv: Sequence[str],
        *,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        stdin: str | bytes | socket.socket | None = None,
        extra_mounts: Sequence[Mount] = (),
        read_only: bool = False,
        shared: bool = False,
        lasting: bool = False,
    ) -> None:
        """A `lasting` command is on the run's loopback, and keeps that there for those that come later."""
        context = self._context = self._context if shared else replace(self._context, shell=None)
        _check_unconfined(context)
        drop_ballast_if_full()
        self._sandbox = choose(context.sandbox, [])
        if lasting and not self._sandbox.has_jobs:
            raise ToolError("This agent's sandbox runs no background jobs. Start a server and use it in one command.")
        if isinstance(stdin, socket.socket) and not self._sandbox.shares_descriptors:
            raise ToolError("This takes the process sandbox, or the docker sandbox without a runtime.")
        if context.lock:
            context.lock.take()
        try:
            with ExitStack() as stack:
                folder = stack.enter_context(temporary_folder())
                job_overlay = context.overlay if context.overlay and context.overlay.for_job else None
                if not (read_only or job_overlay):
                    lend_allowed_folders(context, stack)
                plan = lay_out(context, self._sandbox, folder, extra_mounts, cwd=_argument(cwd), writable=not read_only)
                if job_overlay:
                    root = workspace_path(context)
                    self._mirror = Mirror(job_overlay, plan.areas, root, context.policy, context.on_output, self._kill)
                    stack.callback(self._mirror.close)
                self._shared_loopback = self._loopback(stack, shared=shared, lasting=lasting)
                plan = replace(plan, loopback=self._shared_loopback)
                concealed = context.concealed | credentials_in(context.workspace, search=False)
                self._masker = Masker(context.secrets, concealed)
                directory = _working_directory(context, plan, cwd)
                written = (area for area in plan.areas if area.access == Access.WRITE)
                self._disk = DiskWatch(area.overlay[0] if area.overlay else area.source for area in written)
                if context.interrupted.is_set():
                    raise ToolError("The call was stopped before its command started.")
                stack.callback(self._sandbox.close)
                self.started = self._sandbox.start(plan)
                stack.enter_context(self.started.control)
                if context.overlay:
                    context.overlay.note_sandbox(self.started.identity)
                _note_open_hosts(context, plan)
                order = self._order(plan, argv, directory, env or {})
                self._output, theirs = os.pipe()
                stack.callback(os.close, self._output)
                self._send(order, stdin or b"", theirs)
                if context.overlay:
                    context.overlay.check_mounts(self.started.control)
                self._caveats = [*plan.caveats, *self.started.caveats]
                self._cleanup = stack.pop_all()
        except OSError as error:
            raise ToolError(f"The sandbox could not start, so nothing was run: {error}.") from error

    def finish(self) -> Completed:
        with self._cleanup:
            try:
                self._follow()
            finally:
                self.started.control.close()
                if self._proxy:
                    self._proxy.close()
                lost = self._sandbox.hand_back()
                if self._report and self._context.overlay:
                    self._sandbox.leave()
                complaint = self._sandbox.close()
                output = self._drain()
        if complaint and not (self._report or self._reason or output):
            raise ToolError(f"The sandbox failed: {complaint[-1000:]}")
        code, peak, reason = (self._report.decode() or f"{128 + signal.SIGKILL} 0 killed").split(" ")
        reason = self._reason if reason and self._reason else reason
        if int(code) and reason in ("", "disk") and self._met_the_reserve(int(code), reason):
            reason = "full"
        if self._context.overlay and (spoiled := lost or why_spoiled(reason, int(code))):
            self._context.overlay.spoiled = spoiled
        notes = self.take_refusals()
        notes += [secret.usage for secret in self._context.bound_secrets if secret.stand_in in output]
        if int(code) and reason in ("", "timeout"):
            has_firewall = self._sandbox.network == "firewall"
            notes += [*hints(output, self._context.sandbox, has_firewall=has_firewall), *self._caveats]
        ended = why_ended(reason, int(code), self._context.sandbox, self._timeout, has_jobs=self._sandbox.has_jobs)
        if lost and not self._context.overlay:
            ended = f"{ended} None of its changes to files were kept: {lost}".strip()
        return Completed(
            output=output,
            exit_code=int(code),
            memory_used_mb=round(int(peak) / 2**20, 2) or None,
            ended=ended,
            notes=tuple(self._masker.feed(note, final=True) for note in notes),
        )

    def follow(self) -> Future[Completed]:
        """`finish`, in a thread. An executor's threads would keep a worker from exiting."""
        ending: Future[Completed] = Future()

        def finish() -> None:
            try:
                ending.set_result(self.finish())
            except Exception as error:
                ending.set_exception(error)

        threading.Thread(target=finish, name="command", daemon=True).start()
        return ending

    def take_refusals(self) -> list[str]:
        """The first few since this was last asked."""
        if not self._proxy:
            return []
        refusals, self._proxy.refusals = self._proxy.refusals, []
        return refusals[:5]

    def _loopback(self, stack: ExitStack, *, shared: bool, lasting: bool) -> loopback.Loopback | None:
        context = self._context
        if not ((shared or lasting) and self._sandbox.shares_loopback):
            return None
        if lasting:
            return loopback.keep(context.jobs_id, stack, self._mirror.catch_up if self._mirror else lambda: None)
        if (found := loopback.join(context.jobs_id, stack)) and context.overlay:
            # No stage holds back what it asks of a server.
            context.overlay.note_network()
        return found

    def _met_the_reserve(self, code: int, reason: str) -> bool:
        """On a nearly full disk, the room that is left takes the place of the agent's disk limit."""
        is_the_limit = self._disk.room_at_start < self._context.sandbox.disk_mb << 20
        return (is_the_limit and (reason == "disk" or code == 128 + signal.SIGXFSZ)) or self._disk.is_used_up()

    def _order(self, plan: Plan, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> dict[str, Any]:
        """Secrets travel in it, so they show on no command line and in no container's settings."""
        context, limits = self._context, self._context.sandbox
        has_way_out = context.network.may_ask or network.is_open(context.policy)
        online = self.started.own_network and ((limits.network and has_way_out) or context.gateway is not None)
        host = loopback.own_address() if plan.loopback else "127.0.0.1"
        to_proxy = {}
        if online:
            self._proxy_setup = proxy.Setup(context, shares_loopback=bool(plan.loopback))
            to_proxy = self._proxy_setup.environment(host, plan.folder)
        stand_ins = {secret.name: secret.stand_in for secret in context.bound_secrets}
        shell = context.shell or ShellState()
        settings = shell.over(limits.environment)
        layers = [plan.environment, self.started.environment, to_proxy]
        environment = _merged(*layers, {**settings, **env, **context.secrets, **stand_ins})
        environment = git.signature(environment) | environment
        environment["PATH"] = _search_path(plan, settings, env)
        for name in {name for name, value in shell.variables.items() if value is None} - {*env, *context.secrets}:
            environment.pop(name, None)
        if bad := [name for name in environment if not name or "=" in name]:
            raise ToolError(f"{bad[0]!r} cannot be the name of an environment variable.")
        order = {
            "argv": [_argument(word) for word in argv],
            "environment": {_argument(name): _argument(value) for name, value in environment.items()},
            "cwd": str(cwd),
            "timeout": self._timeout,
            "memory": limits.memory_mb << 20,
            "disk": min(limits.disk_mb << 20, self._disk.room_at_start),
            "cpu": limits.cpu_seconds,
            "processes": limits.processes,
            "writable": [str(area.target) for area in plan.areas if area.access == Access.WRITE],
            "proxy": (host, proxy.PORT) if online else None,
        }
        if self._mirror:
            order["mirrored"] = str(workspace_path(context))
        return order | self.started.order | (context.overlay.order() if context.overlay else {})

    def _send(self, order: dict[str, Any], stdin: str | bytes | socket.socket, output: int) -> None:
        """The command starts only with this, so it never runs unrecorded or without the flock."""
        lock = self._context.lock
        source = os.dup(stdin.fileno()) if isinstance(stdin, socket.socket) else memory_file(_encoded(stdin))
        descriptors = [memory_file(marshal.dumps(order, 4)), source, output]
        try:
            # A sandbox that has already failed has hung up; `finish` says why.
            with lock.handed_to(self.started.identity) if lock else nullcontext() as flock, suppress(ConnectionError):
                socket.send_fds(self.started.control, [b"\n"], descriptors + ([] if flock is None else [flock]))
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _follow(self) -> None:
        """Until the sandbox hangs up, or fails to once it was told to stop."""
        control = self.started.control
        # The sandbox keeps the time itself. This is for one that hangs.
        deadline = time.monotonic() + self._timeout + 2
        with selectors.PollSelector() as selector:
            selector.register(control, selectors.EVENT_READ)
            selector.register(self._output, selectors.EVENT_READ)
            while time.monotonic() < deadline:
                for key, _ in selector.select(min(POLL_SECONDS, self._disk.seconds_to_next_look)):
                    if key.fileobj is control and not self._listen():
                        return
                    if key.fileobj is not control and not self._read():
                        selector.unregister(self._output)
                if not self._reason and (reason := self._reason_to_stop()):
                    self._reason = reason
                    deadline = time.monotonic() + GRACE_SECONDS
                    with suppress(OSError):
                        control.shutdown(socket.SHUT_WR)
        self._reason = self._reason or "timeout"

    def _kill(self) -> None:
        """From another thread. It is gone when this returns."""
        self._context.interrupted.set()
        identity.kill(self.started.identity, time.monotonic() + KILL_SECONDS)

    def _reason_to_stop(self) -> str:
        if self._printed > KEPT_PER_OUTPUT:
            return "output"
        if self._context.interrupted.is_set():
            return "stopped"
        return "full" if self._disk.is_used_up() else ""

    def _listen(self) -> bool:
        try:
            data, descriptors, _, _ = socket.recv_fds(self.started.control, 256, 2)
        except ConnectionError:
            return False
        if self._mirror and self._shared_loopback and len(descriptors) == 1:
            self._mirror.start(descriptors[0], self._shared_loopback.user)
        elif descriptors:
            listener, channel = (socket.socket(fileno=descriptor) for descriptor in descriptors)
            inside = loopback.Inside(self._cleanup.enter_context(channel))
            self._proxy = proxy.Proxy(self._context, self._proxy_setup, listener, inside.connect)
        else:
            self._report += data
        # The report is the last word. Hanging up may wait for an overlay to be unmounted.
        return bool(data) and not (self._report and self._context.overlay)

    def _read(self) -> bool:
        data = os.read(self._output, 65536)
        self._emit(data)
        return bool(data)

    def _drain(self) -> str:
        os.set_blocking(self._output, False)
        with suppress(BlockingIOError):
            while self._printed <= KEPT_PER_OUTPUT and self._read():
                pass
        self._emit(b"", final=True)
        return self._capture.finish()

    def _emit(self, data: bytes, *, final: bool = False) -> None:
        # Colours go first, since one in the middle of a secret would hide it from the masker.
        text = self._escapes.feed(self._decoder.decode(data, final), final=final)
        text = self._masker.feed(text, final=final)
        room, self._printed = self._max_streamed - self._printed, self._printed + len(text)
        self._capture.add(self._screen.feed(text, final=final))
        if text and room > 0:
            self._context.on_output(text if len(text) < room else f"{text[:room]}\n[The rest is not shown live.]\n")


def _note_open_hosts(context: BaseContext, plan: Plan) -> None:
    """A firewall does not say which of them a command has reached, so it may have reached all."""
    if plan.hosts and context.overlay:
        context.overlay.note_network()
    for host in plan.hosts[:20]:
        context.note_outside_text(host, gives_links=False)


def _merged(*layers: Mapping[str, str]) -> dict[str, str]:
    """The later wins. Node's options add up, so that setting one does not drop the proxy."""
    merged = {name: value for layer in layers for name, value in layer.items()}
    if options := [layer["NODE_OPTIONS"] for layer in layers if "NODE_OPTIONS" in layer]:
        merged["NODE_OPTIONS"] = " ".join(options)
    return merged


def _search_path(plan: Plan, *layers: Mapping[str, str]) -> str:
    """People and models extend it as they would in a shell, with `$PATH` and `$HOME`."""
    path = plan.environment["PATH"]
    for layer in layers:
        path = Template(layer.get("PATH", "$PATH")).safe_substitute(PATH=path, HOME=plan.home)
    return path


def _check_unconfined(context: BaseContext) -> None:
    if context.sandbox.kind != "none":
        return
    policies = list(context.policy.lineage())
    if any(each.level != PermissionLevel.ADMIN for each in policies):
        raise ToolError("The sandbox none takes the permission level admin, so nothing was run. Choose process.")
    listed = (each.forbidden_domains or each.only_domains or set(each.allowed_domains) - {"*"} for each in policies)
    if not context.sandbox.network or context.network.requests_left is not None or any(listed):
        raise ToolError("The sandbox none cannot restrict the network, so nothing was run. Choose process.")


def _working_directory(context: BaseContext, plan: Plan, cwd: str) -> Path:
    root = workspace_path(context)
    directory = Path(os.path.normpath(root / _argument(cwd)))
    if context.shell and cwd == context.shell.folder:
        return directory  # It may lie outside the workspace. If it is gone, the sandbox says so.
    area = innermost(plan.areas, directory) if directory.is_relative_to(root) else None
    if not area or not os.path.isdir(area.source / directory.relative_to(area.target)):  # noqa: PTH112
        raise ToolError(f"cwd must be a folder in the workspace, and {cwd!r} is not.")
    return directory


def _encoded(text: str | bytes) -> bytes:
    return text.encode(errors="replace") if isinstance(text, str) else text


def _argument(text: str) -> str:
    encoded = _encoded(str(text))
    if b"\0" in encoded:
        raise ToolError("A command and its environment cannot hold a NUL character. Write it as an escape.")
    if len(encoded) > MAX_ARGUMENT_BYTES:
        raise ToolError(f"A command can be {MAX_ARGUMENT_BYTES:,} bytes long. Write it to a file and run that.")
    return encoded.decode()
