from collections.abc import Iterator

from agents.models import Agent
from krebs_site.doctor import Finding
from tools.results import ToolError
from tools.sandbox import diagnose, packages
from tools.sandbox.settings import SandboxSettings


def check() -> Iterator[Finding]:
    """The default sandbox, and whatever else some agent is set to use."""
    stored = Agent.objects.exclude(state="terminated").values_list("sandbox", flat=True)
    in_use = [SandboxSettings(), *map(SandboxSettings.model_validate, stored)]
    for settings in {(each.kind, each.image): each for each in in_use}.values():
        yield _about_kind(settings)
    for names in sorted({each.packages for each in in_use if each.packages}):
        try:
            packages.prepare(names)
        except ToolError as error:
            fix = "Correct the agent's list, or let pip on this host reach its index."
            yield Finding("Sandbox packages", f"{', '.join(names)}: {error}", fix, optional=True)
        else:
            yield Finding("Sandbox packages", f"{', '.join(names)} are ready")


def _about_kind(settings: SandboxSettings) -> Finding:
    subject, found = f"Sandbox {settings.kind}", diagnose(settings)
    if not found.usable:
        return Finding(subject, "cannot start, so commands are refused", found.problems)
    return Finding(subject, found.description, found.problems, optional=True)
