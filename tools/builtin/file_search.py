from itertools import islice
from typing import Annotated

from pydantic import Field

from tools.backends.previews import label
from tools.context import ToolContext
from tools.policy.rules import Risk
from tools.spec import ReadPath, tool

MAX_RESULTS = 300


@tool("file.search", category="file_read", toolset="files", risk=Risk.SAFE, repeatable=True, returns="A path a line.")
def search_files(
    context: ToolContext,
    pattern: Annotated[
        str, Field(description="A glob such as src/**/*.{js,ts}. With no slash it matches at any depth.")
    ],
    path: ReadPath = ".",
) -> str:
    """Find files by name. It enters .git, .venv, node_modules and __pycache__ only when they are named."""
    found = list(islice(context.files.glob_info(pattern, path), MAX_RESULTS + 1))
    lines = sorted(map(label, found[:MAX_RESULTS]))
    if len(found) > MAX_RESULTS:
        lines.append(f"[More than {MAX_RESULTS} match. Narrow the pattern or the path.]")
    return "\n".join(lines) or "[No file matches.]"
