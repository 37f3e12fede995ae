"""A question, in the forms in which it is compared with notes and experiences."""

import logging
from dataclasses import dataclass

from memory.embedders import Embedder, EmbedderError, Identity
from memory.models import Memory
from memory.storable import storable_text
from memory.terms import terms_of

# A longer question is judged by its beginning.
MAX_QUERY_CHARACTERS = 2000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Query:
    # As it was when the question was asked: its counts and its embedding model.
    memory: Memory
    terms: list[str]
    # In pgvector's notation. None when only keywords can be used.
    vector: str | None = None
    dimensions: int = 0


def prepare(memory: Memory, text: str, embedder: Embedder | None) -> Query:
    memory = Memory.objects.select_related("embedding_model").get(id=memory.id)
    text = storable_text(text.strip()[:MAX_QUERY_CHARACTERS])
    model, vector = memory.embedding_model, None
    if text and embedder and model and not memory.embedder_problem:
        try:
            if embedder.identity() == Identity(model.provider, model.endpoint, model.name):
                vector = embedder.embed_query(text)
        except EmbedderError as error:
            logger.warning("Searching by keywords alone. %s", error)
    if vector is None:
        return Query(memory, terms_of(text))
    return Query(memory, terms_of(text), f"[{','.join(f'{number:.4g}' for number in vector)}]", len(vector))
