from collections.abc import Iterator

from krebs_site.doctor import Finding
from tools import registry


def check() -> Iterator[Finding]:
    for problem in registry.problems():
        yield Finding("Plug-ins", problem, "Mend or uninstall it, then restart Krebs.")
