import uuid
from pathlib import PurePosixPath
from typing import Any

from django.db import models

from agents.models.runs import Run


class WithoutContent(models.Manager):
    def get_queryset(self) -> Any:
        return super().get_queryset().defer("content")


class Output(models.Model):
    """A run's own copy of a file that it delivered. Later runs and changes to the workspace leave it as it is."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="outputs", db_index=False)
    path = models.TextField()
    size = models.PositiveIntegerField()
    content = models.BinaryField()

    objects = WithoutContent()

    class Meta:
        ordering = ["path"]
        constraints = [models.UniqueConstraint(fields=["run", "path"], name="one_output_a_path")]

    def __str__(self) -> str:
        return self.path

    def get_absolute_url(self) -> str:
        return f"/runs/{self.run_id}/outputs/{self.id}/"

    @property
    def name(self) -> str:
        """Safe in a header."""
        return "".join(filter(str.isprintable, PurePosixPath(self.path).name))
