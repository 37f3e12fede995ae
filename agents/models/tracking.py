import copy
from typing import Any

from django.db import models


class TracksChanges(models.Model):
    """Saves only the columns that changed, so that a step writes little and needs no list of fields."""

    class Meta:
        abstract = True

    def mark_saved(self) -> None:
        values = self.__dict__
        self._saved: dict[str, Any] = {
            field.attname: copy.deepcopy(value) if isinstance(value := values[field.attname], dict | list) else value
            for field in self._meta.concrete_fields
            if field.attname in values
        }

    def save_changes(self) -> None:
        if changed := [name for name, value in self._saved.items() if self.__dict__[name] != value]:
            self.save(update_fields=changed)
            self.mark_saved()
