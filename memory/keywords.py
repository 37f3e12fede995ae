"""BM25 over an inverted index kept in PostgreSQL.

PostgreSQL's own full-text ranking ignores how rare a word is, and reads a row for every match. Here a term's matches
are packed into a few rows, so that even a common word is scored exactly, in one read. Writers hold the memory's lock.

Import this module where it is used: numpy takes 6 MB in each process that loads it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from uuid import UUID

import numpy as np
import psycopg
from django.db import connection

from memory.models import Chunk, Memory, PostingBlock

ENTRY = np.dtype([("offset", "<u2"), ("count", "<u2"), ("length", "<u2")])
ENTRY_MAXIMUM = 2**16 - 1
# A change rewrites a whole block, and a search reads all of a term's blocks.
CHUNKS_A_BLOCK = 2048
SATURATION = 1.2
LENGTH_WEIGHT = 0.5
MAX_QUERY_TERMS = 200
# A term is common when it is in this share of the chunks, and in enough of them for that to be no accident.
COMMON_SHARE = 0.3
COMMON_COUNT = 20


@dataclass(frozen=True)
class Matches:
    """The score of every chunk that holds a term of the query, ordered by id."""

    ids: np.ndarray
    scores: np.ndarray
    common_terms: frozenset[str] = frozenset()

    def best(self, count: int) -> list[int]:
        """Best first; of equals, the newest."""
        least = np.partition(self.scores, -count)[-count] if len(self.ids) > count else 0
        top = np.flatnonzero(self.scores >= least)
        return self.ids[top[np.argsort(self.scores[top], kind="stable")[: -count - 1 : -1]]].tolist()

    def scores_of(self, ids: Sequence[int]) -> np.ndarray:
        if not len(self.ids):
            return np.zeros(len(ids))
        places = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        return np.where(self.ids[places] == ids, self.scores[places], 0.0)


def match(memory: Memory, terms: Iterable[str]) -> Matches:
    rows = read_postings(memory.id, list(dict.fromkeys(terms))[:MAX_QUERY_TERMS])
    if not rows:
        return Matches(np.empty(0, np.int64), np.empty(0))
    mean_length = max(memory.term_count, 1) / max(memory.chunk_count, 1)
    # A score for every id in the blocks that were read: adding up in place needs no sorting.
    all_blocks = np.unique(np.concatenate([blocks for _, blocks, _, _ in rows]))
    scores, common = np.zeros(len(all_blocks) * CHUNKS_A_BLOCK), set()
    for term, blocks, counts, packed in rows:
        entries = np.frombuffer(packed, ENTRY)
        rarity = np.log(1 + (max(memory.chunk_count - len(entries), 0) + 0.5) / (len(entries) + 0.5))
        damping = SATURATION * (1 - LENGTH_WEIGHT) + SATURATION * LENGTH_WEIGHT / mean_length * entries["length"]
        places = np.repeat(np.searchsorted(all_blocks, blocks) * CHUNKS_A_BLOCK, counts) + entries["offset"]
        scores[places] += rarity * (SATURATION + 1) * entries["count"] / (entries["count"] + damping)
        if len(entries) > max(COMMON_COUNT, COMMON_SHARE * memory.chunk_count):
            common.add(term)
    places = np.flatnonzero(scores > 0)
    ids = all_blocks[places // CHUNKS_A_BLOCK] * CHUNKS_A_BLOCK + places % CHUNKS_A_BLOCK
    return Matches(ids, scores[places], frozenset(common))


def read_postings(memory_id: UUID, terms: list[str]) -> list[tuple[str, list[int], list[int], bytes]]:
    """Each term with its blocks, how many entries each holds, and the entries."""
    connection.ensure_connection()
    # Django's cursors would have the bytes sent as hexadecimal text.
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        return cursor.execute(
            """
            SELECT term, array_agg(block), array_agg(length(entries) / %s), string_agg(entries, '')
            FROM memory_postingblock WHERE memory_id = %s AND term = ANY(%s) GROUP BY term
            """,
            [ENTRY.itemsize, memory_id, terms],
            binary=True,
        ).fetchall()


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
