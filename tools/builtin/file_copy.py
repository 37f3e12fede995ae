from tools.backends import trees
from tools.backends.previews import label, totals, tree_preview
from tools.context import ToolContext
from tools.policy.rules import Risk
from tools.results import Preview
from tools.spec import ReadPath, WritePath, tool


def preview(context: ToolContext, source: str, destination: str, overwrite: bool = False) -> Preview:
    entries = trees.readable(context.files, source)
    transfer, replaced = trees.plan_transfer(context.files, entries, destination, overwrite)
    return tree_preview(context.files, f"Copy {label(entries[0])}", entries, transfer.destination, replaced)


@tool("file.copy", category="file_write", toolset="files_extra", risk=Risk.MEDIUM, writes=True, preview=preview)
def copy_file(context: ToolContext, source: ReadPath, destination: WritePath, overwrite: bool = False) -> str:
    """Copy a file or a folder. `destination` is the full new path.

    Commands see only files on disk, so use this to bring them data from a folder that is kept in the database.
    """
    entries = trees.readable(context.files, source)
    transfer, _ = trees.plan_transfer(context.files, entries, destination, overwrite)
    trees.copy(context.files, transfer)
    return f"Copied {label(entries[0])} to {transfer.destination} ({totals(entries)})."
