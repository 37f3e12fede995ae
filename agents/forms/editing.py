"""Two people can have the same form open, and neither undoes the other's change unawares."""

import hashlib
from typing import Any
from urllib.parse import parse_qsl, urlencode

from django import forms


class Editing(forms.Form):
    # A mark of each value as it stood when the page was opened.
    seen = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.marks = {name: self.mark(name, value) for name, value in self.initial.items() if name in self.fields}
        self.initial["seen"] = urlencode(self.marks)

    def mark(self, name: str, value: Any) -> str:
        field = self.fields[name]
        shown = field.prepare_value(value)
        if isinstance(field, forms.MultipleChoiceField | forms.ModelMultipleChoiceField):
            shown = sorted(shown)
        return hashlib.sha256(str(shown).encode(errors="replace")).hexdigest()[:10]

    def clean(self) -> dict[str, Any]:
        seen = dict(parse_qsl(self.cleaned_data.pop("seen", "")))
        for name, typed in list(self.cleaned_data.items()):
            if name not in seen or self.marks.get(name) in (None, seen[name], self.mark(name, typed)):
                continue
            if self.mark(name, typed) == seen[name]:
                self.cleaned_data[name] = self.initial[name]
                continue
            now = str(self.fields[name].prepare_value(self.initial[name])).replace("\n", ", ")[:300]
            self.add_error(name, f"Someone changed this meanwhile, to “{now}”. Save again to replace that with yours.")
            seen[name] = self.marks[name]
            self.data = self.data.copy()  # type: ignore[attr-defined]
            self.data[self.add_prefix("seen")] = urlencode(seen)
        return self.cleaned_data
