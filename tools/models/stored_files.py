from django.db import models


class StoredFile(models.Model):
    """A file or a folder of the `state` and `store` backends."""

    namespace = models.CharField(max_length=255)
    folder = models.TextField()
    name = models.TextField()
    is_folder = models.BooleanField(default=False)
    content = models.BinaryField(default=b"")
    size = models.PositiveBigIntegerField(default=0)
    digest = models.CharField(max_length=64, blank=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["namespace", "folder", "name"], name="one_stored_file_a_path")]

    def __str__(self) -> str:
        return f"{self.namespace}: {self.folder}/{self.name}"
