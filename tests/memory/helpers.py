import time

from memory.embedders import configured_embedder
from memory.search import search
from memory.upkeep import sync_now


def write(memory, files):
    for path, content in files.items():
        file = memory.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())


def fill(memory, files):
    write(memory, files)
    sync_now(memory)


def find(memory, question, limit=10):
    return search(memory, question, configured_embedder(), limit)


def paths(memory, question):
    return [hit.path for hit in find(memory, question)]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
