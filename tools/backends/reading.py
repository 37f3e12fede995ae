"""Lines of a file, capped while they are read."""

from typing import BinaryIO

from tools.backends.protocol import ReadResult
from tools.results import ToolError

MAX_LINES = 2000
MAX_READ_BYTES = 28_000
LONG_LINE_BYTES = 12_000
KEPT_OF_LONG_LINE = 2000


def as_text(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000]


def read_lines(stream: BinaryIO, offset: int, limit: int) -> ReadResult:
    start = stream.read(MAX_READ_BYTES + 1)
    if is_binary(start):
        return ReadResult("", binary=True)
    if offset == 1 and len(start) <= MAX_READ_BYTES and start.count(b"\n") < limit:
        return ReadResult(as_text(start))

    stream.seek(0)
    skip_lines(stream, offset - 1)
    page = bytearray()
    number = offset
    while line := next_line(stream):
        if number == offset + limit or len(page) + len(line) > MAX_READ_BYTES:
            return ReadResult(as_text(bytes(page)), next_offset=number)
        page += line
        number += 1
    if not page:
        raise ToolError(f"The file ends before line {offset}. Use a smaller offset.")
    return ReadResult(as_text(bytes(page)))


def skip_lines(stream: BinaryIO, count: int) -> None:
    while count and (block := stream.read(2**16)):
        found = block.count(b"\n")
        if found >= count:
            stream.seek(-len(block.split(b"\n", count)[-1]), 1)
            return
        count -= found


def next_line(stream: BinaryIO) -> bytes:
    """A whole line, or the two ends of a long one."""
    start = stream.tell()
    line = stream.readline(LONG_LINE_BYTES)
    if len(line) < LONG_LINE_BYTES or line.endswith(b"\n"):
        return line
    skip_lines(stream, 1)
    stream.seek(-KEPT_OF_LONG_LINE, 1)
    gap_start = start + KEPT_OF_LONG_LINE
    gap = f" [{stream.tell() - gap_start:,} bytes of this line left out; read them with start_byte={gap_start}] "
    return line[:KEPT_OF_LONG_LINE] + gap.encode() + stream.read(KEPT_OF_LONG_LINE)
