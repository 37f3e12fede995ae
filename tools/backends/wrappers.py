"""Backends that wrap another."""

import errno
import io
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from tools.backends.base import MAX_WHOLE_BYTES, Backend, failure, read_whole
from tools.backends.encryption import OVERHEAD, decrypt, encrypt
from tools.backends.protocol import FileInfo, GrepMatch, ReadResult, WriteResult
from tools.backends.reading import MAX_LINES


class Wrapper(Backend):
    def __init__(self, inner: Backend) -> None:
        self.inner = inner

    def resolve(self, path: str) -> str:
        return self.inner.resolve(path)

    def read_link(self, path: str) -> str:
        return self.inner.read_link(path)


class ReadOnlyBackend(Wrapper):
    def info(self, path: str) -> FileInfo | None:
        return self.inner.info(path)

    def ls_info(self, path: str = ".") -> list[FileInfo]:
        return self.inner.ls_info(path)

    def open(self, path: str) -> BinaryIO:
        return self.inner.open(path)

    def read(self, path: str, offset: int = 1, limit: int = MAX_LINES) -> ReadResult:
        return self.inner.read(path, offset, limit)

    def glob_info(self, pattern: str, path: str = ".") -> Iterator[FileInfo]:
        return self.inner.glob_info(pattern, path)

    def grep_raw(self, pattern: str, path: str = ".", glob: str = "") -> Iterator[GrepMatch]:
        return self.inner.grep_raw(pattern, path, glob)

    def save(self, path: str, stream: BinaryIO, mode: int | None = None) -> WriteResult:
        raise failure(errno.EROFS)

    def make_directory(self, path: str) -> None:
        raise failure(errno.EROFS)

    def delete(self, path: str) -> None:
        raise failure(errno.EROFS)


class EncryptedBackend(Wrapper):
    """Contents are encrypted. Names, sizes and times are not."""

    def info(self, path: str) -> FileInfo | None:
        found = self.inner.info(path)
        return found and with_plain_size(found)

    def ls_info(self, path: str = ".") -> list[FileInfo]:
        return [with_plain_size(entry) for entry in self.inner.ls_info(path)]

    def open(self, path: str) -> BinaryIO:
        return io.BytesIO(decrypt(self.inner.content(path)))

    def save(self, path: str, stream: BinaryIO, mode: int | None = None) -> WriteResult:
        content = read_whole(stream, MAX_WHOLE_BYTES - OVERHEAD)
        self.inner.save(path, io.BytesIO(encrypt(content)), mode)
        return WriteResult(path, len(content))

    def make_directory(self, path: str) -> None:
        self.inner.make_directory(path)

    def delete(self, path: str) -> None:
        self.inner.delete(path)


def with_plain_size(entry: FileInfo) -> FileInfo:
    return replace(entry, size=max(entry.size - OVERHEAD, 0)) if entry.kind == "file" else entry
