"""What turns text into vectors, and the embedder that runs on this machine."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Protocol

from django.conf import settings
from django.utils.module_loading import import_string

if TYPE_CHECKING:
    from fastembed import TextEmbedding

Vector = list[float]
ENGLISH_MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LAST_LATIN_LETTER = "\u024f"

logger = logging.getLogger(__name__)


class EmbedderError(Exception):
    """The model cannot be had just now. The message is shown to people."""


@dataclass(frozen=True)
class Identity:
    provider: str
    endpoint: str
    name: str


class Embedder(Protocol):
    def identity(self) -> Identity: ...

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        """For indexing, which can wait for a download."""

    def embed_query(self, text: str) -> Vector | None:
        """For searching, which cannot wait. None when the model has nothing to say about such a text."""


def configured_embedder() -> Embedder | None:
    return embedder_named(settings.KREBS_EMBEDDER.strip())


@cache
def embedder_named(name: str) -> Embedder | None:
    match name.lower():
        case "none":
            return None
        case "local":
            return LocalEmbedder(ENGLISH_MODEL)
        case "multilingual":
            return LocalEmbedder(MULTILINGUAL_MODEL)
    return import_string(settings.KREBS_PROVIDER_EMBEDDER)(name)


class LocalEmbedder:
    """Loads its model on first use, so that a process which never searches stays small."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.model: TextEmbedding | None = None
        self.loading = threading.Lock()

    def identity(self) -> Identity:
        return Identity("local", "", self.name)

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        try:
            model = self.load(download=False)
        except EmbedderError:
            model = self.load(download=True)
        # One at a time: padding costs more than batching saves, and a quantised model's output depends on its batch.
        return [vector.tolist() for vector in model.embed(texts, batch_size=1)]

    def embed_query(self, text: str) -> Vector | None:
        letters = [letter for letter in text if letter.isalpha()]
        if self.name == ENGLISH_MODEL and 2 * sum(letter > LAST_LATIN_LETTER for letter in letters) > len(letters):
            return None
        with self.loading:
            model = self.load(download=False)
        return next(iter(model.embed([text]))).tolist()

    def load(self, *, download: bool) -> "TextEmbedding":
        if self.model is None:
            try:
                self.model = text_embedding()(
                    self.name,
                    cache_dir=str(settings.KREBS_CACHE / "models"),
                    local_files_only=not download,
                    # Indexing must leave the other cores to the runs.
                    threads=1,
                )
            # fastembed, the hub's client and ONNX Runtime share no base class for their errors.
            except Exception as error:
                raise EmbedderError(f"The embedding model {self.name} cannot be loaded: {error}") from error
        return self.model


@cache
def text_embedding() -> "type[TextEmbedding]":
    import loguru
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    # fastembed writes to standard error itself, and calls it an error when a model is not downloaded yet.
    loguru.logger.remove()
    loguru.logger.add(lambda line: logger.info("%s", line.record["message"]))
    TextEmbedding.add_custom_model(
        ENGLISH_MODEL,
        PoolingType.MEAN,
        normalization=True,
        sources=ModelSource(hf=ENGLISH_MODEL),
        dim=384,
        model_file="onnx/model_quantized.onnx",
    )
    return TextEmbedding
