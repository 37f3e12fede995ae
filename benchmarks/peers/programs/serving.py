"""How a peer takes orders: a JSON line in, a JSON line out. These programs run in the peers' own environment."""

import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MODEL = "claude-sonnet-5-5"
MAX_TOKENS = 4096
DATABASE_URL = os.environ["DATABASE_URL"]


def file_read(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


def file_list(path: str) -> str:
    """List a folder."""
    return "\n".join(entry.name for entry in Path(path).iterdir())


def serve(run: Callable[[str], str], approve: Callable[[], str] | None = None) -> None:
    with ThreadPoolExecutor(64) as threads:
        for line in sys.stdin:
            order = json.loads(line)
            answers = [approve()] if approve and order == "approve" else list(threads.map(run, order))
            print(json.dumps(answers), flush=True)
