from django.db import models

from memory.models.embeddings import EmbeddingModel
from memory.models.memory import Memory


class NoteFile(models.Model):
    memory = models.ForeignKey(Memory, models.CASCADE, related_name="files", db_index=False)
    path = models.TextField()
    size = models.PositiveBigIntegerField(default=0)
    # What `stat` said when the file was read. While that holds, a scan does not open it.
    stamp = models.CharField(max_length=100, blank=True)
    digest = models.CharField(max_length=64, blank=True)
    # The settings by which it was cut into chunks.
    chunking = models.CharField(max_length=40, blank=True)
    problem = models.TextField(blank=True, help_text="Why it cannot be read.")
    indexed_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["path"]
        constraints = [models.UniqueConstraint(fields=["memory", "path"], name="one_note_a_path")]

    def __str__(self) -> str:
        return self.path


class Chunk(models.Model):
    """Whole lines of a note, or a piece of one line that is too long for a chunk."""

    memory = models.ForeignKey(Memory, models.CASCADE, related_name="chunks", db_index=False)
    file = models.ForeignKey(NoteFile, models.CASCADE, related_name="chunks", db_index=False)
    # Differs by one between neighbours under the same heading, and by more across a heading.
    position = models.IntegerField()
    start_line = models.IntegerField()
    end_line = models.IntegerField()
    # How many of its first lines repeat the chunk before.
    overlap = models.IntegerField(default=0)
    partial = models.BooleanField(default=False)
    heading = models.TextField(blank=True)
    text = models.TextField()
    digest = models.UUIDField()
    # Kept so that its postings can be found again, even after the way of making terms has changed.
    terms = models.TextField()
    embedded_by = models.ForeignKey(EmbeddingModel, models.PROTECT, null=True, related_name="+", db_index=False)

    class Meta:
        indexes = [
            models.Index(fields=["file", "position"], name="chunks_in_order"),
            models.Index(fields=["memory", "digest"], name="chunks_by_text"),
            models.Index(fields=["memory", "id"], condition=models.Q(embedded_by=None), name="chunks_to_embed"),
        ]

    def __str__(self) -> str:
        return f"lines {self.start_line}-{self.end_line}"


class PostingBlock(models.Model):
    """Which chunks, of one range of ids, hold a term. `memory.keywords` packs the entries."""

    memory = models.ForeignKey(Memory, models.CASCADE, related_name="+", db_index=False)
    term = models.TextField(db_collation="C")
    block = models.BigIntegerField()
    entries = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["memory", "term", "block"], name="one_posting_block")]

    def __str__(self) -> str:
        return self.term


def with_progress(memories: models.QuerySet[Memory]) -> models.QuerySet[Memory]:
    """Adds `chunks_embedded`, by counting the few that wait, so that a list needs no query a row."""
    waiting = Chunk.objects.filter(memory=models.OuterRef("id"), embedded_by=None)
    count = waiting.values(count=models.Func("id", function="COUNT", output_field=models.IntegerField()))
    return memories.select_related("embedding_model").annotate(
        chunks_embedded=models.F("chunk_count") - models.Subquery(count)
    )
