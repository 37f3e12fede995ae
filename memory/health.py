"""Whether a memory can be used."""

import os

from memory.models import Memory


def folder_problem(memory: Memory) -> str | None:
    try:
        os.scandir(memory.root).close()
    except OSError as error:
        # A managed folder is made with its first note.
        if isinstance(error, FileNotFoundError) and not memory.folder and not memory.file_count:
            return None
        return f"The memory folder {memory.root} cannot be reached: {error.strerror}."
    return None
