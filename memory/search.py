"""Hybrid search: keywords and meaning, and what stands around a chunk."""

from collections import defaultdict
from typing import NamedTuple

from django.db import connection

from memory.embedders import Embedder
from memory.hits import Hit, hits
from memory.models import Memory
from memory.query import Query, prepare

MAX_RESULTS = 100
# How many chunks each method proposes, at least.
DEPTH = 40
# How many of them bring their neighbours along.
LEADERS = 15
# The best keyword match scores 1. Cosines spread over about half of that range.
MEANING_WEIGHT = 2.0
# An answer often stands beside the words that were asked for, and in a note that is about them.
NEIGHBOUR_WEIGHT = 0.4
NOTE_WEIGHT = 0.4
# Below this cosine, a text that shares no word with the question is unrelated to it.
RELATED = 0.3

CANDIDATES = """
    SET LOCAL hnsw.ef_search = %(depth)s;
    WITH nearest AS (
        SELECT digest FROM memory_embedding
        WHERE memory_id = %(memory)s AND model_id = %(model)s
        ORDER BY vector::halfvec({dimensions}) <=> %(vector)s::halfvec({dimensions}) LIMIT %(depth)s
    ), proposed AS (
        SELECT file_id, position, array_position(%(matching)s::bigint[], id) AS rank
        FROM memory_chunk WHERE id = ANY(%(matching)s::bigint[])
        UNION ALL
        SELECT copies.*, row_number() OVER () FROM nearest, LATERAL (
            SELECT file_id, position FROM memory_chunk
            WHERE memory_id = %(memory)s AND digest = nearest.digest LIMIT %(copies)s
        ) AS copies
    ), found AS (
        SELECT DISTINCT around.* FROM proposed, LATERAL (
            SELECT id, file_id, position, start_line, partial, digest FROM memory_chunk
            WHERE file_id = proposed.file_id
                AND position >= proposed.position - (rank <= %(leaders)s)::int
                AND position <= proposed.position + (rank <= %(leaders)s)::int
            OFFSET 0
        ) AS around
    )
    SELECT id, file_id, position, start_line, partial, (
        SELECT nullif(1 - (vector <=> %(vector)s::halfvec), 'NaN') FROM memory_embedding
        WHERE memory_id = %(memory)s AND model_id = %(model)s AND digest = found.digest
    ) FROM found
"""


class Candidate(NamedTuple):
    id: int
    file_id: int
    position: int
    start_line: int
    partial: bool
    similarity: float | None


def search(memory: Memory, text: str, embedder: Embedder | None, limit: int = 10) -> list[Hit]:
    return find_notes(prepare(memory, text, embedder), limit)


def find_notes(query: Query, limit: int, *, only_related: bool = False) -> list[Hit]:
    """Best first. Without `only_related`, the nearest chunks are given however far they are."""
    from memory import keywords

    limit = min(max(limit, 0), MAX_RESULTS)
    matches = keywords.match(query.memory, query.terms)
    candidates = find_candidates(query.without(matches.common_terms), matches.best(max(limit, DEPTH)), limit)
    if not candidates:
        return []
    by_words = matches.scores_of([candidate.id for candidate in candidates])
    by_words = by_words / (by_words.max() or 1)
    scores = with_surroundings(candidates, combine(candidates, by_words.tolist()))

    best: dict[object, tuple[int, float]] = {}
    for score, candidate, words in sorted(zip(scores, candidates, by_words, strict=True), reverse=True):
        is_near = candidate.similarity is not None and (candidate.similarity >= RELATED or not only_related)
        if words or is_near:
            # The pieces of one long line make one result.
            key = (candidate.file_id, candidate.start_line) if candidate.partial else candidate.id
            best.setdefault(key, (candidate.id, score))
    return hits(dict(list(best.values())[:limit]))


def find_candidates(query: Query, matching: list[int], limit: int) -> list[Candidate]:
    """The best chunks by each method, and the neighbours of the very best."""
    with connection.cursor() as cursor:
        cursor.execute(
            CANDIDATES.format(dimensions=query.dimensions),
            {
                "memory": query.memory.id,
                "model": query.memory.embedding_model_id if query.vector else None,
                "vector": query.vector,
                "matching": matching,
                "depth": max(limit, DEPTH),
                "leaders": LEADERS,
                "copies": limit,
            },
        )
        cursor.nextset()
        return [Candidate(*row) for row in cursor.fetchall()]


def combine(candidates: list[Candidate], by_words: list[float]) -> list[float]:
    """A chunk that still waits for its vector counts as being of average nearness."""
    known = [candidate.similarity for candidate in candidates if candidate.similarity is not None]
    average = sum(known) / len(known) if known else 0.0
    return [
        words + MEANING_WEIGHT * (average if candidate.similarity is None else candidate.similarity)
        for candidate, words in zip(candidates, by_words, strict=True)
    ]


def with_surroundings(candidates: list[Candidate], own_scores: list[float]) -> list[float]:
    """A strong neighbour lifts a chunk. Weak or absent ones cost it nothing, or a lone fact would be buried."""
    notes: dict[int, dict[int, float]] = defaultdict(dict)
    for candidate, own in zip(candidates, own_scores, strict=True):
        notes[candidate.file_id][candidate.position] = own
    peaks = {file_id: max(note.values()) for file_id, note in notes.items()}
    scores = []
    for candidate, own in zip(candidates, own_scores, strict=True):
        note = notes[candidate.file_id]
        around = max(note.get(candidate.position + step, own) for step in (-1, 0, 1))
        scores.append(own + NEIGHBOUR_WEIGHT * around + NOTE_WEIGHT * peaks[candidate.file_id])
    return scores


def nearest_notes(query: Query, limit: int) -> list[Hit]:
    """By meaning alone. The score is the cosine."""
    candidates = find_candidates(query, [], limit)
    ranked = sorted(((c.similarity, c.id) for c in candidates if c.similarity is not None), reverse=True)
    return hits({pk: similarity for similarity, pk in ranked[:limit]})
