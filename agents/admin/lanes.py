from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from agents.access import is_administrator
from agents.actions.lanes import HIGHEST_LIMIT, set_lane_limit
from agents.admin.base import ReadOnlyAdmin
from agents.lanes import LaneLoad, lane_loads
from agents.models import Lane


class LaneForm(forms.ModelForm):
    limit = forms.IntegerField(min_value=1, max_value=HIGHEST_LIMIT, help_text="Runs at once, across all workers.")


def load_of(lane: Lane) -> LaneLoad:
    if "load" not in vars(lane):
        vars(lane)["load"] = next(load for load in lane_loads() if load.name == lane.name)
    return vars(lane)["load"]


@admin.register(Lane)
class LaneAdmin(ReadOnlyAdmin):
    form = LaneForm
    fields = ("name", "limit", "working", "queued", "longest_wait", "mean_wait")
    list_display = fields
    readonly_fields = ["name", "working", "queued", "longest_wait", "mean_wait"]
    ordering = ["name"]

    def working(self, lane: Lane) -> int:
        return load_of(lane).working

    def queued(self, lane: Lane) -> int:
        return load_of(lane).queued

    @admin.display(description="Longest wait now")
    def longest_wait(self, lane: Lane) -> str:
        return f"{load_of(lane).longest_wait:.1f} s"

    @admin.display(description="Mean wait, last hour")
    def mean_wait(self, lane: Lane) -> str:
        return f"{load_of(lane).mean_wait:.1f} s"

    def save_model(self, request: Any, obj: Lane, form: Any, change: bool) -> None:
        set_lane_limit(request.user, obj.name, obj.limit)

    def has_change_permission(self, request: HttpRequest, obj: Lane | None = None) -> bool:
        return is_administrator(request.user)
