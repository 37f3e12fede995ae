from typing import Any

from django import forms

from agents.actions.budgets import set_budget
from agents.models import Agent
from krebs_site.dashboard.agent_forms.section import Section


class Allowance(Section):
    """Only for a new agent. Afterwards its budget has a tab."""

    title = "Budget"
    folded = True

    allowance = forms.CharField(
        label="Allowance (USD)",
        required=False,
        widget=forms.TextInput({"inputmode": "decimal"}),
        help_text="What its model calls may cost in all. Leave it empty for no cap.",
    )

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        if not self.is_new:
            del self.fields["allowance"]

    def after_saving(self, agent: Agent) -> None:
        if allowance := self.cleaned_data["allowance"]:
            set_budget(self.user, agent, allowance=allowance)
