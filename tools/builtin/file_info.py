from datetime import UTC, datetime

from tools.backends.previews import size_text
from tools.context import ToolContext
from tools.policy.rules import Risk
from tools.spec import ReadPath, tool


@tool(
    "file.info", category="file_read", toolset="files_extra", risk=Risk.SAFE, repeatable=True, returns="A fact a line."
)
def describe_file(context: ToolContext, path: ReadPath) -> str:
    """Give the real path, kind, size, mode and time of change of a file or a folder."""
    entry = context.files.existing(path)
    lines = [f"path: {entry.path}", f"kind: {entry.kind}"]
    if entry.kind == "directory":
        lines.append(f"entries: {len(context.files.ls_info(path))}")
    else:
        lines.append(f"size: {entry.size} ({size_text(entry.size)})")
    if entry.mode is not None:
        lines.append(f"mode: {entry.mode:o}")
    if entry.modified is not None:
        lines.append(f"modified: {datetime.fromtimestamp(entry.modified, UTC).isoformat(timespec='seconds')}")
    lines.append(f"writable: {'yes' if context.files.may_change(entry.path) else 'no'}")
    return "\n".join(lines)
