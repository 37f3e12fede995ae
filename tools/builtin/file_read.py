from typing import Annotated

from pydantic import Field

from tools.backends.previews import size_text
from tools.backends.reading import MAX_LINES, MAX_READ_BYTES, as_text
from tools.context import ToolContext
from tools.policy.rules import Risk
from tools.results import ToolError, ToolResult
from tools.spec import ReadPath, tool

PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


@tool(
    "file.read",
    category="file_read",
    toolset="files",
    risk=Risk.SAFE,
    repeatable=True,
    returns="The text, or a picture.",
)
def read_file(
    context: ToolContext,
    path: ReadPath,
    offset: Annotated[int, Field(ge=0, description="The first line, counted from 1.")] = 1,
    limit: Annotated[int, Field(ge=1, description=f"How many lines, {MAX_LINES} at most.")] = MAX_LINES,
    start_byte: Annotated[
        int | None, Field(ge=0, le=2**50, description="Read from this byte instead, for very long lines.")
    ] = None,
) -> ToolResult:
    """Read a text file or look at a picture. Paths are relative to the workspace."""
    if path.lower().endswith(PICTURES):
        from tools.backends.images import picture

        image, size = picture(path, context.files.content(path))
        return ToolResult(f"{path} is a picture of {size}.", images=(image,))
    if start_byte is not None:
        return ToolResult(read_from_byte(context, path, start_byte))

    page = context.files.read(path, max(offset, 1), min(limit, MAX_LINES))
    if page.binary:
        size = size_text(context.files.existing(path).size)
        return ToolResult(f"{path} is a binary file, or text in UTF-16 ({size}). Read it with a script.")
    if page.next_offset:
        return ToolResult(f"{page.text}\n[The file goes on. Continue with offset={page.next_offset}.]")
    return ToolResult(page.text or "[The file is empty.]")


def read_from_byte(context: ToolContext, path: str, start: int) -> str:
    if start >= context.files.existing(path).size:
        raise ToolError(f"The file ends before byte {start}. Use a smaller start_byte.")
    with context.files.open(path) as stream:
        stream.seek(start)
        block = stream.read(MAX_READ_BYTES + 1)
    if len(block) <= MAX_READ_BYTES:
        return as_text(block)
    # Stop between two characters: UTF-8's continuation bytes begin with the bits 10.
    end = next((at for at in range(MAX_READ_BYTES, MAX_READ_BYTES - 4, -1) if block[at] >> 6 != 0b10), MAX_READ_BYTES)
    return f"{as_text(block[:end])}\n[The file goes on. Continue with start_byte={start + end}.]"
