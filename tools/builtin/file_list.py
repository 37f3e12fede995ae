from typing import Annotated

from pydantic import Field

from tools.backends.previews import label, size_text
from tools.context import ToolContext
from tools.policy.rules import Risk
from tools.spec import ReadPath, tool

PAGE = 300


@tool("file.list", category="file_read", toolset="files", risk=Risk.SAFE, repeatable=True, returns="An entry a line.")
def list_folder(
    context: ToolContext, path: ReadPath = ".", offset: Annotated[int, Field(ge=0, description="Entries to skip.")] = 0
) -> str:
    """List a folder. File tools also reach folders that Krebs keeps in its database; commands do not see those."""
    entries = context.files.ls_info(path)
    lines = [
        f"{entry.path} ({size_text(entry.size)})" if entry.kind == "file" else label(entry)
        for entry in entries[offset : offset + PAGE]
    ]
    if len(entries) > offset + PAGE:
        lines.append(f"[{len(entries):,} entries in all. Continue with offset={offset + PAGE}.]")
    return "\n".join(lines) or ("[No more entries.]" if entries else "[The folder is empty.]")
