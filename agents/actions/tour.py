"""Starting the tour."""

import shutil
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction

from agents import tour
from agents.access import require_administrator
from agents.actions.agents import create_agent, update_agent
from agents.actions.runs import start_run
from agents.actions.workspaces import choose_workspace
from agents.lifecycle import AgentState
from agents.models import Agent, Run

NAME = "Tour (scripted)"
TRAITS: dict[str, Any] = {
    "toolsets": ["files", "code", "dev"],
    "permissions": {"confirm_rules": ["dangerous_ops", "file_write"]},
}


@transaction.atomic
def start_tour(actor: User) -> Run:
    """The tour under way, or a new one on a fresh copy of the sample project."""
    require_administrator(actor, "start the tour")
    agent = Agent.objects.filter(model=tour.MODEL).exclude(state=AgentState.TERMINATED).first()
    if not agent:
        agent = create_agent(actor, name=NAME, model=tour.MODEL, **TRAITS)
    elif under_way := agent.runs.filter(finished_at=None).first():
        return under_way
    else:
        update_agent(actor, agent, workspace=choose_workspace(actor, "", agent))
    for file in tour.SAMPLE.glob("*.py"):
        shutil.copyfile(file, agent.workspace.root / file.name)
    return start_run(actor, agent, tour.TASK)
