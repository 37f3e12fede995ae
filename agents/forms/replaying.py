"""A change that would have judged past calls otherwise is shown first, and saved only when it is sent again."""

import hashlib
import json
from typing import Any

from django import forms

from agents.errors import Invalid
from agents.policies import Document
from agents.replay import Replay

LOOK_FIRST = "Not saved yet: this would have changed how past calls were judged. Read the replay, then save again."


class ReplaysFirst(forms.Form):
    # A mark of the change whose replay the page has shown.
    replayed = forms.CharField(widget=forms.HiddenInput, required=False)
    replay: Replay | None = None

    def changes(self) -> Document:
        raise NotImplementedError

    def replay_of(self, changes: Document) -> Replay:
        raise NotImplementedError

    def clean(self) -> dict[str, Any]:
        super().clean()
        if self.errors:
            return self.cleaned_data
        mark = hashlib.sha256(json.dumps(self.changes(), sort_keys=True).encode()).hexdigest()
        if self.cleaned_data["replayed"] == mark:
            return self.cleaned_data
        try:
            replay = self.replay_of(self.changes())
        except Invalid as refusal:
            raise forms.ValidationError(str(refusal).removeprefix("behavior.")) from refusal
        if replay.unchanged == replay.calls:
            return self.cleaned_data
        data: Any = self.data.copy()  # type: ignore[attr-defined]
        data["replayed"] = mark
        self.data, self.replay = data, replay
        raise forms.ValidationError(LOOK_FIRST)
