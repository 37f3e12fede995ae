import hashlib
import json
from datetime import UTC

from django.db import models


class AuditEntry(models.Model):
    """A link in the hash chain of decisions and changes. It holds names, not keys, so nothing cascades into it."""

    number = models.PositiveBigIntegerField(primary_key=True)
    created_at = models.DateTimeField(db_index=True)
    actor = models.CharField(max_length=150)
    action = models.CharField(max_length=50)
    subject = models.CharField(max_length=300)
    subject_id = models.CharField(max_length=100)
    agent_id = models.UUIDField(null=True, db_index=True)
    # JSON kept as text, so that the hashed bytes are the stored bytes.
    before = models.TextField()
    after = models.TextField()
    previous_hash = models.CharField(max_length=64)
    hash = models.CharField(max_length=64)

    class Meta:
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.subject}"

    def computed_hash(self) -> str:
        moment = self.created_at.astimezone(UTC).isoformat()
        facts = [self.actor, self.action, self.subject, self.subject_id, str(self.agent_id), self.before, self.after]
        return hashlib.sha256(json.dumps([self.previous_hash, self.number, moment, *facts]).encode()).hexdigest()
