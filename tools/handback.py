"""Files that a sandboxed command leaves for the tool that started it."""

import os
import stat
from pathlib import Path
from typing import BinaryIO

from tools.results import ToolError

MAX_REPORT_BYTES = 50 * 2**20


def open_left_file(path: Path) -> BinaryIO | None:
    """None unless it is a plain file: a link that the command left would be followed outside the sandbox."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        return os.fdopen(descriptor, "rb")
    os.close(descriptor)
    return None


def read_report(path: Path) -> bytes | None:
    if (file := open_left_file(path)) is None:
        return None
    with file:
        report = file.read(MAX_REPORT_BYTES + 1)
    if len(report) > MAX_REPORT_BYTES:
        raise ToolError(f"The report is larger than {MAX_REPORT_BYTES // 2**20} MB. Work on less at a time.")
    return report
