from django.db import models
from pgvector.django import HalfVectorField

from memory.models.memory import Memory


class EmbeddingModel(models.Model):
    """Vectors can be compared only when the same model made them."""

    provider = models.CharField(max_length=200)
    endpoint = models.CharField(max_length=1000, blank=True)
    name = models.CharField(max_length=200)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "endpoint", "name"], name="one_embedding_model")]

    def __str__(self) -> str:
        return f"{self.provider}/{self.name}"


class Embedding(models.Model):
    """The vector of one text. These rows are both the cache and what is searched, so forgetting has one place."""

    memory = models.ForeignKey(Memory, models.CASCADE, related_name="embeddings", db_index=False)
    model = models.ForeignKey(EmbeddingModel, models.PROTECT, related_name="+", db_index=False)
    digest = models.UUIDField()
    vector = HalfVectorField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["memory", "model", "digest"], name="one_vector_a_text")]
        indexes = [models.Index(fields=["digest"], name="vectors_by_text")]

    def __str__(self) -> str:
        return str(self.digest)
