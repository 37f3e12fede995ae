"""Confines the calling process to the files that it is granted, for good."""

import ctypes
import os
import stat
import struct

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
PR_SET_NO_NEW_PRIVS = 38
CAPABILITY_VERSION = 0x20080522

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, MAKE_CHAR, MAKE_BLOCK, TRUNCATE = (1 << n for n in (0, 1, 2, 3, 6, 11, 14))
EVERYTHING = (1 << 15) - 1
FOR_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
RIGHTS = {"list": READ_DIR, "read": EXECUTE | READ_FILE | READ_DIR, "write": EVERYTHING & ~(MAKE_CHAR | MAKE_BLOCK)}
# From this version on, the kernel itself keeps signals and abstract sockets inside.
SCOPED_ABI, SCOPES = 6, 0b11

libc = ctypes.CDLL(None, use_errno=True)


def abi() -> int:
    return max(0, libc.syscall(CREATE_RULESET, None, ctypes.c_size_t(0), 1))


def confine(grants: list[tuple[str, str]], version: int) -> None:
    handled = struct.pack("QQQ", EVERYTHING, 0, SCOPES if version >= SCOPED_ABI else 0)
    ruleset = _checked(libc.syscall(CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    for path, right in grants:
        _grant(ruleset, path, RIGHTS[right])
    _checked(libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    _checked(libc.capset(struct.pack("Ii", CAPABILITY_VERSION, 0), bytes(24)))
    _checked(libc.syscall(RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _grant(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except FileNotFoundError:
        return
    # Another command may have put a link in its place since the rules were applied.
    if os.readlink(f"/proc/self/fd/{descriptor}") == path:  # noqa: PTH115 (pathlib is slow to import)
        rights &= EVERYTHING if stat.S_ISDIR(os.fstat(descriptor).st_mode) else FOR_FILES
        _checked(libc.syscall(ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0))
    os.close(descriptor)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
