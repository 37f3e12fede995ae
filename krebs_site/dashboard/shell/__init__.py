"""What all pages share."""

from krebs_site.dashboard.shell.paging import page_of
from krebs_site.dashboard.shell.places import add_agent_tab, add_navigation, add_panel
from krebs_site.dashboard.shell.views import Request, back, posted_text, refusals_on, visible_agent, visible_run

__all__ = [
    "Request",
    "add_agent_tab",
    "add_navigation",
    "add_panel",
    "back",
    "page_of",
    "posted_text",
    "refusals_on",
    "visible_agent",
    "visible_run",
]
