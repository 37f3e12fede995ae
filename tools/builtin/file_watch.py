import time
from typing import Annotated

from pydantic import Field

from tools.backends.files import Files
from tools.backends.previews import fingerprint, listed
from tools.context import ToolContext
from tools.policy.rules import Risk
from tools.results import ToolError
from tools.spec import ReadPath, tool

MAX_SECONDS = 600
PAUSE = 0.2


@tool(
    "file.watch",
    category="file_read",
    toolset="files_extra",
    risk=Risk.SAFE,
    repeatable=True,
    timeout=MAX_SECONDS + 30,
    returns="What was added, modified or deleted.",
)
def watch_file(
    context: ToolContext,
    path: ReadPath,
    timeout: Annotated[float, Field(gt=0, le=MAX_SECONDS, description="Seconds to wait.")] = 60,
) -> str:
    """Wait until a file, or anything under a folder, appears, changes or goes."""
    # Polling serves every backend, and sees only what the policy shows.
    seconds = min(timeout, context.timeout * 0.9)
    started = time.monotonic()
    before = versions(context.files, path)
    pause = max(PAUSE, 4 * (time.monotonic() - started))
    while (left := started + seconds - time.monotonic()) > 0:
        if context.interrupted.wait(min(pause, left)):
            raise ToolError("The wait was stopped.")
        now = versions(context.files, path)
        if changed := sorted(name for name in before | now if before.get(name) != now.get(name)):
            words = ["added" if name not in before else "modified" if name in now else "deleted" for name in changed]
            return "\n".join(listed([f"{word}: {name}" for word, name in zip(words, changed, strict=True)]))
    return f"Nothing changed in {seconds:g} seconds."


def versions(files: Files, path: str) -> dict[str, str]:
    top = files.info(path)
    if not top:
        return {}
    under = files.glob_info("*", path) if top.kind == "directory" else ()
    return {entry.path: fingerprint(files, [entry]) for entry in (top, *under)}
