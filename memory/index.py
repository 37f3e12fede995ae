"""Keeps the chunks and keywords of a memory equal to its folder. `memory.embedding` adds the vectors afterwards."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Exists, F, OuterRef

from memory.chunking import Passage, split_note
from memory.folder import Note, NoteError, folder_problem, read_note, stamp_of
from memory.models import Chunk, Memory, NoteFile
from memory.terms import terms_of, terms_of_path

# The memory's lock is given up this often, so that a huge file cannot hold up a run that saves a note.
CHUNKS_A_TRANSACTION = 200


def digest_of(text: str) -> UUID:
    return UUID(bytes=hashlib.sha256(text.encode()).digest()[:16])


def chunking_settings() -> str:
    return f"{settings.KREBS_CHUNK_TOKENS}+{settings.KREBS_CHUNK_OVERLAP_TOKENS}"


@contextmanager
def note_lock(memory: Memory, path: str) -> Iterator[None]:
    """One writer or indexer at a time for a note, across processes and transactions. It may be taken twice."""
    key = int.from_bytes(digest_of(f"{memory.id}/{path!r}").bytes[:8], signed=True)
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [key])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [key])


def index_note(memory: Memory, path: str) -> None:
    """Bring one path up to date, whether its file is new, changed or gone. Safe to repeat after a crash."""
    with note_lock(memory, path):
        stamp = stamp_of(memory.root / path)
        try:
            note, problem = read_note(memory, path), ""
        except NoteError as error:
            if folder_problem(memory):
                return
            note, problem = Note("", ""), str(error)
        if not stamp:
            drop_note(memory, path)
            return
        file = file_row(memory, path)
        if (file.digest, file.chunking) != (note.digest, chunking_settings()):
            memory.files.filter(id=file.id).update(stamp="", digest="")
            update_chunks(memory, file, note.text)
        file.stamp, file.digest, file.chunking = stamp, note.digest, chunking_settings()
        file.size, file.problem = len(note.text.encode()), problem
        file.save()


def file_row(memory: Memory, path: str) -> NoteFile:
    with transaction.atomic():
        file, created = memory.files.get_or_create(path=path)
        if created:
            memory.update(file_count=F("file_count") + 1)
    return file


def drop_note(memory: Memory, path: str) -> None:
    if file := memory.files.filter(path=path).first():
        memory.files.filter(id=file.id).update(stamp="", digest="")
        remove_chunks(memory, list(file.chunks.all()))
        with transaction.atomic():
            file.delete()
            memory.update(file_count=F("file_count") - 1)


def update_chunks(memory: Memory, file: NoteFile, text: str) -> None:
    stored = list(file.chunks.order_by("-position"))
    reusable = [chunk for chunk in stored if not chunk.partial] if file.chunking == chunking_settings() else []
    earlier = [chunk.text.split("\n", chunk.overlap)[-1] for chunk in reusable]
    unclaimed = defaultdict(list)
    for chunk in stored:
        unclaimed[chunk.text, chunk.heading, chunk.overlap, chunk.partial].append(chunk)

    new, moved = [], []
    for passage in split_note(text, settings.KREBS_CHUNK_TOKENS, settings.KREBS_CHUNK_OVERLAP_TOKENS, earlier):
        if same := unclaimed.get((passage.text, passage.heading, passage.overlap, passage.partial)):
            chunk = same.pop()
            if (chunk.position, chunk.start_line) != (passage.position, passage.start_line):
                moved.append((chunk.id, passage.position, passage.start_line, passage.end_line))
        else:
            new.append(passage)
    move_chunks(moved)
    # Adding comes first, so that a text which only changed its heading keeps its vector.
    add_chunks(memory, file, new)
    remove_chunks(memory, [chunk for chunks in unclaimed.values() for chunk in chunks])


def move_chunks(places: Sequence[tuple[int, int, int, int]]) -> None:
    """One statement, since `bulk_update` takes seconds when a line is added at the top of a long note."""
    if places:
        with connection.cursor() as cursor:
            cursor.execute(
                """
                UPDATE memory_chunk SET position = new.position, start_line = new.first, end_line = new.last
                FROM unnest(%s::bigint[], %s::int[], %s::int[], %s::int[]) AS new (id, position, first, last)
                WHERE memory_chunk.id = new.id
                """,
                [list(column) for column in zip(*places, strict=True)],
            )


def add_chunks(memory: Memory, file: NoteFile, passages: Sequence[Passage]) -> None:
    from memory.keywords import add_postings

    name = terms_of_path(file.path)
    for start in range(0, len(passages), CHUNKS_A_TRANSACTION):
        chunks = [
            Chunk(
                memory=memory,
                file=file,
                digest=digest_of(passage.text),
                terms=" ".join(with_context(terms_of(passage.text), [*name, *terms_of(passage.heading)])),
                **asdict(passage),
            )
            for passage in passages[start : start + CHUNKS_A_TRANSACTION]
        ]
        with transaction.atomic():
            recount(memory, chunks, +1)
            add_postings(memory.id, Chunk.objects.bulk_create(chunks))


def with_context(terms: list[str], context: list[str]) -> list[str]:
    return [*terms, *sorted(set(context) - set(terms))]


def remove_chunks(memory: Memory, chunks: Sequence[Chunk]) -> None:
    from memory.keywords import remove_postings

    for start in range(0, len(chunks), CHUNKS_A_TRANSACTION):
        batch = chunks[start : start + CHUNKS_A_TRANSACTION]
        with transaction.atomic():
            recount(memory, batch, -1)
            remove_postings(memory.id, batch)
            Chunk.objects.filter(id__in=[chunk.id for chunk in batch]).delete()
            drop_unused_vectors(memory, [chunk.digest for chunk in batch])


def drop_unused_vectors(memory: Memory, digests: Iterable[UUID]) -> None:
    in_use = Exists(memory.chunks.filter(digest=OuterRef("digest")))
    memory.embeddings.filter(~in_use, digest__in=digests).delete()


def recount(memory: Memory, chunks: Sequence[Chunk], sign: int) -> None:
    """The update also takes the memory's lock."""
    memory.update(
        chunk_count=F("chunk_count") + sign * len(chunks),
        term_count=F("term_count") + sign * sum(len(chunk.terms.split()) for chunk in chunks),
        awaits_embedding=True,
    )
