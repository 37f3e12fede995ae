"""One SQLite file a workspace, under KREBS_HOME: contents by hash, and the span of snapshots that each entry was in.

A snapshot is only a number. One that finds a changed file ends one row and adds another, whatever the size of the
tree, and a transaction makes that safe against other processes and against crashes.
"""

import hashlib
import io
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import UUID

from django.conf import settings

from tools.snapshots.large import PIECE, note_pieces, open_large, pieces_of
from tools.snapshots.records import Entry, Snapshot, SnapshotError

LOCK_SECONDS = 600
SCHEMA_VERSION = 4
SCHEMA = """
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS snapshots (
    number INTEGER PRIMARY KEY AUTOINCREMENT, taken_at REAL NOT NULL, unscanned TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS sources (name TEXT PRIMARY KEY, saved_bytes INTEGER NOT NULL, last_seen INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS contents (digest TEXT PRIMARY KEY, content BLOB NOT NULL);
-- An entry is in the snapshots from `since` up to, but not in, `until`.
CREATE TABLE IF NOT EXISTS entries (
    source TEXT NOT NULL, folder BLOB NOT NULL, path BLOB NOT NULL, since INTEGER NOT NULL, until INTEGER,
    digest TEXT NOT NULL, entry TEXT NOT NULL,
    -- The version that vouches for `digest` without reading the file again.
    trusted TEXT NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS present ON entries (source, folder, path) WHERE until IS NULL;
CREATE INDEX IF NOT EXISTS began ON entries (since);
CREATE INDEX IF NOT EXISTS ended ON entries (until) WHERE until IS NOT NULL;
-- A folder whose listing still has this signature needs no closer look.
CREATE TABLE IF NOT EXISTS folders (
    source TEXT NOT NULL, path BLOB NOT NULL, signature BLOB NOT NULL, PRIMARY KEY (source, path)
) WITHOUT ROWID;
-- What a person added or, with no entry, removed after the snapshot `number`.
CREATE TABLE IF NOT EXISTS by_hand (
    number INTEGER NOT NULL, source TEXT NOT NULL, path BLOB NOT NULL, digest TEXT NOT NULL, entry TEXT
);
-- A snapshot that is named here looked only at these paths, with what is under and above them.
CREATE TABLE IF NOT EXISTS scopes (number INTEGER NOT NULL, path BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS scope ON scopes (number);
-- The contents that a stage kept, for as long as the snapshot `number` is.
CREATE TABLE IF NOT EXISTS versions (number INTEGER NOT NULL, digest TEXT NOT NULL);
-- The contents whose pieces are files of their own.
CREATE TABLE IF NOT EXISTS large (digest TEXT PRIMARY KEY, kept_at REAL NOT NULL);
-- A long content is kept as pieces, each under its own digest, so that versions share those that did not change.
CREATE TABLE IF NOT EXISTS pieces (digest TEXT NOT NULL, position INTEGER NOT NULL, piece TEXT NOT NULL,
    PRIMARY KEY (digest, position)
) WITHOUT ROWID;
PRAGMA user_version = 4;
COMMIT;
"""


def stores_folder() -> Path:
    return settings.KREBS_HOME / "snapshots"


def store_path(workspace_id: UUID) -> Path:
    return stores_folder() / f"{workspace_id}.sqlite3"


@contextmanager
def opened(workspace_id: UUID, writing: bool = False) -> Iterator[sqlite3.Connection]:
    """One transaction on a workspace's store."""
    try:
        stores_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise unusable(error) from error
    try:
        with closing(sqlite3.connect(store_path(workspace_id), timeout=LOCK_SECONDS, isolation_level=None)) as store:
            if store.execute("PRAGMA user_version").fetchone()[0] < SCHEMA_VERSION:
                store.executescript(SCHEMA)
            with store:
                store.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield store
    except sqlite3.Error as error:
        raise unusable(error) from error


def unusable(error: Exception) -> SnapshotError:
    return SnapshotError(f"The workspace's snapshots cannot be used: {error}. Check the disk of KREBS_HOME.")


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def keep_content(store: sqlite3.Connection, entry: Entry, content: bytes) -> None:
    pieces, whole = [], content
    if len(content) > PIECE:
        pieces, whole = [content[start : start + PIECE] for start in range(0, len(content), PIECE)], b""
    digests = list(map(digest_of, pieces))
    rows = [(entry.digest, whole), *zip(digests, pieces, strict=True)]
    store.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?)", rows)
    note_pieces(store, entry.digest, digests)


def has_content(store: sqlite3.Connection, entry: Entry) -> bool:
    query = "SELECT 1 FROM contents WHERE digest = ?1 UNION ALL SELECT 1 FROM large WHERE digest = ?1"
    return store.execute(query, (entry.digest,)).fetchone() is not None


def open_content(workspace_id: UUID, entry: Entry) -> BinaryIO:
    query = "SELECT content FROM contents WHERE digest = ?"
    with opened(workspace_id) as store:
        pieces = pieces_of(store, entry.digest)
        if store.execute("SELECT 1 FROM large WHERE digest = ?", (entry.digest,)).fetchone():
            found = None
        elif not (found := store.execute(query, (entry.digest,)).fetchall()):
            raise SnapshotError("This version is no longer kept." if entry.digest else "This version was not saved.")
        elif pieces and not found[0][0]:
            found = [row for piece in pieces for row in store.execute(query, (piece,))]
    if found is None:
        return open_large(workspace_id, entry.digest, pieces)
    if digest_of(content := b"".join(piece for (piece,) in found)) != entry.digest:
        raise SnapshotError("This version is damaged in the snapshot store.")
    return io.BytesIO(content)


def content_of(workspace_id: UUID, entry: Entry) -> bytes:
    with open_content(workspace_id, entry) as content:
        return content.read()


def dump_entry(entry: Entry) -> str:
    return json.dumps(list(vars(entry).values()), separators=(",", ":"))


def load_entry(text: str) -> Entry:
    kind, mode, size, digest, saved, version, owner = json.loads(text)
    return Entry(kind, mode, size, digest, saved, version, owner and tuple(owner))


def entries_at(store: sqlite3.Connection, number: int, source: str) -> dict[str, Entry]:
    rows = store.execute(
        "SELECT path, entry FROM entries WHERE source = ?1 AND since <= ?2 AND (until IS NULL OR until > ?2)",
        (source, number),
    )
    return {os.fsdecode(path): load_entry(entry) for path, entry in rows}


def entry_at(store: sqlite3.Connection, number: int, source: str, path: str) -> Entry | None:
    found = store.execute(
        "SELECT entry FROM entries WHERE source = ?1 AND path = ?3 AND since <= ?2 AND (until IS NULL OR until > ?2)",
        (source, number, os.fsencode(path)),
    ).fetchone()
    return load_entry(found[0]) if found else None


def scope_of(store: sqlite3.Connection, snapshot: Snapshot) -> set[str] | None:
    """None for a snapshot of everything."""
    rows = store.execute("SELECT path FROM scopes WHERE number = ?", (snapshot.number,)).fetchall()
    return {os.fsdecode(path) for (path,) in rows if path} if rows else None


def unscanned_at(store: sqlite3.Connection, snapshot: Snapshot) -> set[tuple[str, str]]:
    """The folders, with their sources, of whose insides a snapshot knows nothing."""
    found = store.execute("SELECT unscanned, taken_at FROM snapshots WHERE number = ?", (snapshot.number,)).fetchone()
    if not found or snapshot.taken_at not in (None, found[1]):
        raise SnapshotError("The snapshot is no longer kept.")
    return {(source, path) for source, path in json.loads(found[0])}
