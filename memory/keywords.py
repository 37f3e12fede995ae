"""BM25 over an inverted index kept in PostgreSQL.

PostgreSQL's own full-text ranking ignores how rare a word is, and reads a row for every match. Here a term's matches
are packed into a few rows, so that even a common word is scored exactly, in one read. Writers hold the memory's lock.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from uuid import UUID

import numpy as np
from django.db import connection

from memory.models import Chunk, Memory, PostingBlock

ENTRY = np.dtype([("offset", "<u2"), ("count", "<u2"), ("length", "<u2")])
ENTRY_MAXIMUM = 2**16 - 1
# A change rewrites a whole block, and a search reads all of a term's blocks.
CHUNKS_A_BLOCK = 2048
SATURATION = 1.2
LENGTH_WEIGHT = 0.5
MAX_QUERY_TERMS = 200


@dataclass(frozen=True)
class Matches:
    """The score of every chunk that holds a term of the query, ordered by id."""

    ids: np.ndarray
    scores: np.ndarray

    def best(self, count: int) -> list[int]:
        if len(self.ids) <= count:
            return self.ids.tolist()
        return self.ids[np.argpartition(-self.scores, count)[:count]].tolist()

    def scores_of(self, ids: Sequence[int]) -> np.ndarray:
        if not len(self.ids):
            return np.zeros(len(ids))
        places = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        return np.where(self.ids[places] == ids, self.scores[places], 0.0)


def match(memory: Memory, terms: Iterable[str]) -> Matches:
    with connection.cursor() as cursor:
        cursor.execute(
            """
            SELECT array_agg(block), array_agg(length(entries)), string_agg(entries, '')
            FROM memory_postingblock WHERE memory_id = %s AND term = ANY(%s) GROUP BY term
            """,
            [memory.id, list(dict.fromkeys(terms))[:MAX_QUERY_TERMS]],
        )
        rows = cursor.fetchall()
    if not rows:
        return Matches(np.empty(0, np.int64), np.empty(0))
    mean_length = max(memory.term_count, 1) / max(memory.chunk_count, 1)
    ids, scores = [], []
    for blocks, sizes, packed in rows:
        entries = np.frombuffer(packed, ENTRY)
        rarity = np.log(1 + (max(memory.chunk_count - len(entries), 0) + 0.5) / (len(entries) + 0.5))
        damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * entries["length"] / mean_length)
        ids.append(np.repeat(blocks, np.array(sizes) // ENTRY.itemsize) * CHUNKS_A_BLOCK + entries["offset"])
        scores.append(rarity * (SATURATION + 1) * entries["count"] / (entries["count"] + damping))
    unique, places = np.unique(np.concatenate(ids), return_inverse=True)
    return Matches(unique, np.bincount(places, np.concatenate(scores)))


def add_postings(memory_id: UUID, chunks: Iterable[Chunk]) -> None:
    blocks = defaultdict(list)
    for chunk in chunks:
        block, offset = divmod(chunk.id, CHUNKS_A_BLOCK)
        terms = chunk.terms.split()[:ENTRY_MAXIMUM]
        for term, count in Counter(terms).items():
            blocks[term, block].append((offset, count, len(terms)))
    append_entries(memory_id, {key: np.array(entries, ENTRY) for key, entries in blocks.items()})


def remove_postings(memory_id: UUID, chunks: Sequence[Chunk]) -> None:
    offsets, terms = defaultdict(list), defaultdict(set)
    for chunk in chunks:
        block, offset = divmod(chunk.id, CHUNKS_A_BLOCK)
        offsets[block].append(offset)
        terms[block].update(chunk.terms.split())
    for block, gone in offsets.items():
        rows = PostingBlock.objects.filter(memory_id=memory_id, block=block, term__in=terms[block])
        before = {term: np.frombuffer(packed, ENTRY) for term, packed in rows.values_list("term", "entries")}
        rows.delete()
        after = {(term, block): entries[~np.isin(entries["offset"], gone)] for term, entries in before.items()}
        append_entries(memory_id, {key: entries for key, entries in after.items() if len(entries)})


def append_entries(memory_id: UUID, blocks: dict[tuple[str, int], np.ndarray]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            """
            INSERT INTO memory_postingblock AS stored (memory_id, term, block, entries)
            SELECT %s, * FROM unnest(%s::text[], %s::bigint[], %s::bytea[])
            ON CONFLICT (memory_id, term, block) DO UPDATE SET entries = stored.entries || excluded.entries
            """,
            [
                memory_id,
                [term for term, _ in blocks],
                [block for _, block in blocks],
                [entries.tobytes() for entries in blocks.values()],
            ],
        )
