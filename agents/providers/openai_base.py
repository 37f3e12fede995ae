"""What every server that the OpenAI SDK talks to has in common."""

from collections.abc import Sequence

import openai

from agents.providers import catalogue
from agents.providers.base import Embeddings, Endpoint, Usage
from agents.providers.encoding import to_bytes
from agents.providers.transport import Transport

TEXTS_PER_REQUEST = 128


class OpenAIBase:
    default_base_url = ""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.transport = Transport(endpoint, openai, openai.OpenAI, endpoint.base_url or self.default_base_url)

    def embed(self, model: str, texts: Sequence[str]) -> Embeddings:
        vectors: list[list[float]] = []
        tokens = 0
        for start in range(0, len(texts), TEXTS_PER_REQUEST):
            # An empty text would fail its whole batch.
            batch = [text or " " for text in texts[start : start + TEXTS_PER_REQUEST]]
            body = to_bytes({"model": model, "input": batch, "encoding_format": "float"})
            reply = self.transport.post("/embeddings", body)
            rows = sorted(reply.get("data") or (), key=lambda row: row.get("index", 0))
            if len(rows) != len(batch):
                raise self.transport.foreign_reply()
            vectors += [row["embedding"] for row in rows]
            counted = (reply.get("usage") or {}).get("prompt_tokens")
            tokens += counted or int(len(to_bytes(batch)) / catalogue.BYTES_PER_TOKEN)
        return Embeddings(vectors, Usage(input_tokens=tokens))

    def list_models(self) -> list[str]:
        return self.transport.list_models("/models")

    def context_window(self, model: str) -> int:
        return catalogue.context_window(self.endpoint.kind, model)
