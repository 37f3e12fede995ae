"""Files that are on no disk and have no name, for handing secrets and code to another program."""

import ctypes
import os

CLOSE_ON_EXEC = 1
# conda's Pythons are built for an old libc, and so have no `os.memfd_create`.
_libc = ctypes.CDLL(None, use_errno=True)


def memory_file(content: bytes) -> int:
    if (descriptor := _libc.memfd_create(b"krebs", CLOSE_ON_EXEC)) < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
        file.seek(0)
    return descriptor
