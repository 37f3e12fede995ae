"""The places where a page module can show itself on other pages."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

Place = Literal[
    "overview", "account", "agent", "agent.actions", "agents.actions", "run", "run.actions", "run.end", "call"
]


@dataclass(frozen=True)
class Link:
    label: str
    url_name: str
    order: int
    visible: Callable[..., bool] | None
    icon: str = ""


@dataclass(frozen=True)
class Panel:
    template: str
    order: int
    context: Callable[..., dict[str, Any] | None] | None


NAVIGATION: list[Link] = []
AGENT_TABS: list[Link] = []
PANELS: dict[str, list[Panel]] = defaultdict(list)
ORDER = attrgetter("order")


def add_navigation(
    label: str, url_name: str, *, icon: str, order: int, visible: Callable[..., bool] | None = None
) -> None:
    """`visible(user)` only hides the entry: the view still checks."""
    insort(NAVIGATION, Link(label, url_name, order, visible, icon), key=ORDER)


def add_agent_tab(label: str, url_name: str, *, order: int, visible: Callable[..., bool] | None = None) -> None:
    """The URL takes the agent's id. `visible(user, agent)` only hides the tab."""
    insort(AGENT_TABS, Link(label, url_name, order, visible), key=ORDER)


def add_panel(
    place: Place, template: str, *, order: int = 50, context: Callable[..., dict[str, Any] | None] | None = None
) -> None:
    """`context(request, subject)` adds to the page's context, or returns None to leave the panel out."""
    insort(PANELS[place], Panel(template, order, context), key=ORDER)
