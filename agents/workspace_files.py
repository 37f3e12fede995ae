"""An agent's workspace as its readers see it: through the agent's own routes, without what its policy hides."""

from collections.abc import Iterator
from contextlib import contextmanager

from agents.access import Actor, require_role
from agents.errors import Invalid
from agents.models import Agent, Role
from agents.profile import Profile
from tools.backends.files import Files
from tools.backends.protocol import FileInfo
from tools.results import ToolError


@contextmanager
def browsing(actor: Actor, agent: Agent) -> Iterator[Files]:
    require_role(actor, Role.VIEWER, agent)
    try:
        yield Profile.load(agent.id).context().files
    except ToolError as error:
        # What follows is advice for a model.
        raise Invalid(str(error).partition(" Look for it")[0], field="path") from error


def entries_of(files: Files, folder: str) -> list[FileInfo]:
    """Folders first."""
    return sorted(files.ls_info(folder), key=lambda entry: (entry.kind != "directory", entry.path.casefold()))
