"""The process sandbox: namespaces of its own for users, mounts, processes and the network."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tools.memory_file import memory_file
from tools.results import ToolError
from tools.sandbox.areas import outermost_first
from tools.sandbox.folders import mask_for, open_exactly
from tools.sandbox.interpreters import program
from tools.sandbox.kinds.local import Local
from tools.sandbox.plan import THREADS_PER_PROCESS, Access, Area, Plan, Started
from tools.sandbox.settings import SandboxSettings

# In a user namespace of its own making, a command could take the mounts apart.
ISOLATION = ("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--as-pid-1")
_proven: set[str] = set()


class Bubblewrap(Local):
    mechanism = title = "bubblewrap"
    description = "Commands are confined by bubblewrap."
    has_mounts = has_overlays = hides_folders = shares_loopback = True

    def check(self, settings: SandboxSettings) -> None:
        if not (found := program("bwrap")):
            raise ToolError("bubblewrap is not installed: `krebs up` installs it, or install the system's package.")
        self._program = found
        if found in _proven:
            return
        trial = [found, *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "/bin/true"]
        answer = subprocess.run(trial, capture_output=True, text=True, env={})
        if answer.returncode:
            raise ToolError(
                f"bubblewrap cannot start ({answer.stderr.strip()}). It needs unprivileged user namespaces: on "
                f"Ubuntu, give {found} an AppArmor profile with `userns,`; in Docker, see docs/sandbox.md."
            )
        _proven.add(found)

    def start(self, plan: Plan) -> Started:
        in_memory = str(min(plan.settings.disk_mb, plan.settings.memory_mb) << 20)
        arguments = [*ISOLATION, "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        arguments += ["--size", in_memory, "--tmpfs", "/tmp", "--size", in_memory, "--tmpfs", "/dev/shm"]
        # When the server is root, /proc/sys would be writable.
        read_only = ["/proc", "/dev", "/"]
        descriptors: list[int] = []
        with ExitStack() as stack:

            def passed(descriptor: int) -> str:
                stack.callback(os.close, descriptor)
                descriptors.append(descriptor)
                return str(descriptor)

            for path, text in _identity_files(plan.home).items():
                arguments += ["--file", passed(memory_file(text.encode())), path]
            copied = list(filter(_is_setting, plan.system))
            for area in copied:
                arguments += ["--file", passed(os.open(area.source, os.O_RDONLY)), str(area.target)]
            for area in outermost_first([*(area for area in plan.system if area not in copied), *plan.areas]):
                target = str(area.target)
                if area.access == Access.HIDDEN and area.source.is_dir():
                    arguments += ["--perms", "0444" if area.sealed else "0755", "--tmpfs", target]
                    read_only.append(target)
                elif area.access == Access.HIDDEN:
                    arguments += ["--ro-bind", str(mask_for(area.source)), target]
                elif area.overlay:
                    arguments += ["--overlay-src", str(area.source), "--overlay", *map(str, area.overlay), target]
                elif _is_link_into_usr(area):
                    arguments += ["--symlink", str(area.source), target]
                else:
                    flag = "--bind-fd" if area.access == Access.WRITE else "--ro-bind-fd"
                    arguments += [flag, passed(open_exactly(area.source)), target]
            arguments += [word for target in read_only for word in ("--remount-ro", target)]
            wrapper = [self._program, *arguments]
            if shared := plan.loopback:
                wrapper = [*shared.entering(), *wrapper, "--share-net"]
                descriptors += [shared.user, shared.network]
            started = self.spawn([*wrapper, "--"], descriptors)
        # The kernel counts these for each user namespace, threads included. It does not bind root.
        started.order = {"tasks": plan.settings.processes * THREADS_PER_PROCESS}
        return started


def _is_setting(area: Area) -> bool:
    """A small file of /etc. A copy is quicker to make than a mount."""
    is_shown = area.access == Access.READ and area.target.parts[1:2] == ("etc",)
    return is_shown and area.source.is_file() and os.access(area.source, os.R_OK)


def _is_link_into_usr(area: Area) -> bool:
    """Such as /bin. A link is quicker to make than a mount."""
    return len(area.target.parts) == 2 and area.source.parts[1:2] == ("usr",) and area.target.is_symlink()


def _identity_files(home: Path) -> dict[str, str]:
    return {
        "/etc/passwd": f"agent:x:{os.getuid()}:{os.getgid()}:Agent:{home}:/bin/sh\n",
        "/etc/group": f"agent:x:{os.getgid()}:\n",
        "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    }
