"""Files that a person hands to an agent along with a message."""

import secrets
from collections.abc import Callable, Sequence
from typing import BinaryIO, cast

from django.core.files import File
from django.db import transaction
from django.utils import timezone

from agents.errors import Invalid
from agents.models import Run
from agents.profile import Profile
from tools.backends.files import explained
from tools.results import ToolError

MOST_FILES = 20
MOST_MEGABYTES = 200


def with_attachments(text: str, files: Sequence[File], send: Callable[[str], Run]) -> Run:
    """`send` is the action that takes the text and checks the role. No worker sees its run before the files."""
    if not files:
        return send(text)
    if len(files) > MOST_FILES or sum(file.size for file in files) > MOST_MEGABYTES * 2**20:
        raise Invalid(f"Attach at most {MOST_FILES} files, and {MOST_MEGABYTES} MB in all.", field="files")
    folder = f"attachments/{timezone.now():%Y-%m-%d}-{secrets.token_hex(3)}"
    paths = {f"{folder}/{file.name}": file for file in files}
    if len(paths) < len(files):
        raise Invalid("Two of the files have the same name. Rename one.", field="files")
    with transaction.atomic():
        run = send("\n".join([text, "", "Attached, in your workspace:", *(f"- {path}" for path in paths)]).strip())
        workspace = Profile.load(run.agent_id).context(run=run).files
        try:
            # A person writes these, so an agent that may only read can be given files too.
            places = [workspace.file_to_read(path) for path in paths]
            for place, file in zip(places, files, strict=True):
                with explained("write", place):
                    workspace.tree.save(place, cast(BinaryIO, file), None)
        except ToolError as error:
            raise Invalid(f"The files were not attached. {error}", field="files") from error
    return run
