import uuid
from pathlib import Path

from django.conf import settings
from django.db import models


class Memory(models.Model):
    """The lasting identity behind one or more agents: a folder of notes, and what was learnt."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=200)
    folder = models.TextField(blank=True, help_text="A host directory. Empty for one that Krebs manages.")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name_plural = "memories"

    def __str__(self) -> str:
        return self.name

    @property
    def root(self) -> Path:
        return Path(self.folder) if self.folder else settings.KREBS_HOME / "memories" / str(self.id)
