"""Closes what Landlock leaves open: sockets, file modes, and ways to reach the server's other processes."""

import ctypes
import errno
import fcntl
import os
import stat
import struct

ALLOW, NOTIFY, ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
NOT_EQUAL, MASKED_EQUAL = 1, 7
RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1
AT_FDCWD, INT = -100, 0xFFFFFFFF
F_SETOWN_EX, FIOSETOWN, SIOCSPGRP, SOCK_DGRAM = 15, 0x8901, 0x8902, 2

REFUSED = {
    errno.ENETUNREACH: "socket connect",
    # An access control list is a file mode by another name.
    errno.ENOTSUP: "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr",
    errno.EPERM: "unshare setns bpf perf_event_open userfaultfd add_key keyctl request_key mq_open mq_unlink "
    "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl",
    errno.ENOSYS: "io_uring_setup",
}
# fchmodat2, setxattrat, removexattrat and file_setattr, which libseccomp may not know. Programs fall back.
TOO_NEW = (452, 463, 466, 469)
MODE_CALLS = ("chmod", "fchmod", "fchmodat")
SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")

library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p


def number_of(name: str) -> int:
    """Negative if this architecture has no such call."""
    return library.seccomp_syscall_resolve_name(name.encode())


def install(*, judge_signals: bool) -> int:
    """Returns the descriptor on which `Supervisor` is asked."""
    rules = ctypes.c_void_p(library.seccomp_init(ALLOW))

    def add(action: int, number: int, *condition: int) -> None:
        argument = struct.pack("IIQQ", *condition) if condition else None
        if number >= 0 and library.seccomp_rule_add_array(rules, action, number, int(bool(condition)), argument):
            raise OSError(errno.EINVAL, f"seccomp takes no rule for system call {number}")

    for error, names in REFUSED.items():
        for name in names.split():
            add(ERRNO | error, number_of(name))
    for number in TOO_NEW:
        add(ERRNO | errno.ENOSYS, number)
    # One end of a datagram pair can be sent to any address.
    add(ERRNO | errno.EPERM, number_of("socketpair"), 1, MASKED_EQUAL, 0b1110, SOCK_DGRAM)
    add(ERRNO | errno.EPERM, number_of("prlimit64"), 0, NOT_EQUAL, 0, 0)
    for name in MODE_CALLS + (SIGNAL_CALLS if judge_signals else ()):
        add(NOTIFY, number_of(name))
    if judge_signals:
        add(ERRNO | errno.ENOSYS, number_of("pidfd_open"))
        add(ERRNO | errno.ENOSYS, number_of("pidfd_send_signal"))
        owners = {"fcntl": (fcntl.F_SETOWN, F_SETOWN_EX), "ioctl": (FIOSETOWN, SIOCSPGRP)}
        for name, commands in owners.items():
            for command in commands:
                add(ERRNO | errno.EPERM, number_of(name), 1, MASKED_EQUAL, INT, command)
    if library.seccomp_load(rules):
        raise OSError(errno.EPERM, "the seccomp filter was refused")
    return library.seccomp_notify_fd(rules)


class Supervisor:
    """Runs outside the filter, and answers the calls that take a look at their arguments."""

    def __init__(self, listener: int, writable: list[str]) -> None:
        self._listener = listener
        self._writable = tuple(f"{path}/" for path in writable)
        self._names = {number_of(name): name for name in MODE_CALLS + SIGNAL_CALLS}

    def serve(self) -> None:
        while True:
            try:
                request = fcntl.ioctl(self._listener, RECEIVE, bytes(80))
                ticket, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", request)
                fcntl.ioctl(self._listener, SEND, struct.pack("QqiI", ticket, 0, *self._answer(pid, number, arguments)))
            except (FileNotFoundError, InterruptedError):  # The caller was killed or interrupted meanwhile.
                continue

    def _answer(self, pid: int, number: int, arguments: list[int]) -> tuple[int, int]:
        name, first = self._names[number], ctypes.c_int(arguments[0]).value
        try:
            if name in SIGNAL_CALLS:
                _check_signal(first)
                return 0, CONTINUE
            if name == "fchmod":
                self._change_mode(f"/proc/{pid}/fd/{first}", arguments[1])
            else:
                folder, (address, mode) = (AT_FDCWD, arguments[:2]) if name == "chmod" else (first, arguments[1:3])
                self._change_mode(_path_at(pid, folder, address), mode)
        except OSError as error:
            return -(error.errno or errno.EPERM), 0
        except (ValueError, OverflowError):
            return -errno.EFAULT, 0
        return 0, 0

    def _change_mode(self, path: str, mode: int) -> None:
        """Done here, on the very file that was checked: the caller could change what its argument names."""
        descriptor = os.open(path, os.O_PATH)
        try:
            opened = f"/proc/self/fd/{descriptor}"
            if not f"{os.readlink(opened)}/".startswith(self._writable):  # noqa: PTH115
                raise OSError(errno.EACCES, "not writable")
            os.chmod(opened, stat.S_IMODE(mode & INT) & ~(stat.S_ISUID | stat.S_ISGID))  # noqa: PTH101
        finally:
            os.close(descriptor)


def _path_at(pid: int, folder: int, address: int) -> str:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:  # noqa: PTH123
        path = os.fsdecode(os.pread(memory.fileno(), 4096, address).partition(b"\0")[0])
    if path.startswith("/"):
        return path.replace("/proc/self/", f"/proc/{pid}/", 1)
    return f"/proc/{pid}/cwd/{path}" if folder == AT_FDCWD else f"/proc/{pid}/fd/{folder}/{path}"


def _check_signal(target: int) -> None:
    """0 is the caller's own group. No group of the command's holds an outsider: it has its own session."""
    import usage

    ours = usage.descendants()
    groups = {-int(fields[usage.GROUP]) for fields in ours.values()}
    if not (target == 0 or target in groups or any(os.path.exists(f"/proc/{pid}/task/{target}") for pid in ours)):  # noqa: PTH110
        raise OSError(errno.ESRCH, "not of this sandbox")
