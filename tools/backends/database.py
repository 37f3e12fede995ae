"""Files in PostgreSQL: a session's scratch (`state`), or a namespace that outlasts sessions (`store`)."""

import errno
import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO
from uuid import UUID

from django.db import connection, transaction
from django.db.models import QuerySet, Sum

from memory.storable import UNSTORABLE
from tools.backends.base import Backend, failure, read_whole
from tools.backends.paths import join, parents, split
from tools.backends.protocol import MEGABYTE, FileInfo, Kind, WriteResult
from tools.models.stored_files import StoredFile
from tools.results import ToolError

# An index entry must fit in a third of a page.
MAX_PATH_BYTES = 1024


def session_namespace(session_id: UUID) -> str:
    return f"session:{session_id}"


def describe(row: StoredFile) -> FileInfo:
    kind: Kind = "directory" if row.is_folder else "file"
    return FileInfo(join(row.folder, row.name), kind, row.size, row.updated_at.timestamp(), row.digest)


class DatabaseBackend(Backend):
    def __init__(self, namespace: str, quota_mb: int) -> None:
        self.namespace = namespace
        self.quota_mb = quota_mb

    @property
    def rows(self) -> QuerySet[StoredFile]:
        return StoredFile.objects.filter(namespace=self.namespace).defer("content")

    def at(self, path: str) -> QuerySet[StoredFile]:
        if UNSTORABLE.search(path):
            raise failure(errno.EILSEQ)
        if len(path.encode()) > MAX_PATH_BYTES:
            raise failure(errno.ENAMETOOLONG)
        folder, name = split(path)
        return self.rows.filter(folder=folder, name=name)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Agents in different workspaces may share a namespace, so its writers take turns here."""
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [f"files:{self.namespace}"])
            yield

    def info(self, path: str) -> FileInfo | None:
        if path == ".":
            return FileInfo(path, "directory")
        row = self.at(path).first()
        return describe(row) if row else None

    def ls_info(self, path: str = ".") -> list[FileInfo]:
        folder = self.info(path)
        if not folder or folder.kind != "directory":
            raise failure(errno.ENOTDIR if folder else errno.ENOENT)
        return sorted(map(describe, self.rows.filter(folder=path)), key=lambda entry: entry.path)

    def open(self, path: str) -> BinaryIO:
        found = self.at(path).values_list("is_folder", "content").first()
        if not found or found[0]:
            raise failure(errno.EISDIR if found or path == "." else errno.ENOENT)
        return io.BytesIO(found[1])

    def save(self, path: str, stream: BinaryIO, mode: int | None = None) -> WriteResult:
        content = read_whole(stream)
        folder, name = split(path)
        with self.changing():
            old = self.info(path)
            if old and old.kind == "directory":
                raise failure(errno.EISDIR)
            growth = len(content) - (old.size if old else 0)
            if (
                growth > 0
                and self.rows.aggregate(used=Sum("size", default=0))["used"] + growth > self.quota_mb * MEGABYTE
            ):
                raise ToolError(f"These files would pass the disk limit of {self.quota_mb} MB. Delete some first.")
            self.add_folders(parents(path))
            digest = hashlib.sha256(content).hexdigest()
            StoredFile.objects.bulk_create(
                [
                    StoredFile(
                        namespace=self.namespace,
                        folder=folder,
                        name=name,
                        content=content,
                        size=len(content),
                        digest=digest,
                    )
                ],
                update_conflicts=True,
                unique_fields=["namespace", "folder", "name"],
                update_fields=["content", "size", "digest", "updated_at"],
            )
        return WriteResult(path, len(content))

    def make_directory(self, path: str) -> None:
        with self.changing():
            self.add_folders([*parents(path), path])

    def add_folders(self, paths: list[str]) -> None:
        for path in paths:
            if not (found := self.info(path)):
                folder, name = split(path)
                StoredFile.objects.create(namespace=self.namespace, folder=folder, name=name, is_folder=True)
            elif found.kind != "directory":
                raise failure(errno.ENOTDIR)

    def delete(self, path: str) -> None:
        with self.changing():
            row = self.at(path)
            if self.rows.filter(folder=path).exists():
                raise failure(errno.ENOTEMPTY)
            if not row.delete()[0]:
                raise failure(errno.ENOENT)
