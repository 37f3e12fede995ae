import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata, util
from pathlib import Path

import krebs_site
from krebs_site.launcher import LaunchError

FIX = "Install Krebs in an environment of its own, with `uv tool install` or `pipx install`."


def require_own_packages() -> None:
    """Krebs's apps have common names, and another package with one of them breaks it in obscure ways."""
    # This one installs its files into the same folder as Krebs's, so the folder's place proves nothing.
    if any(metadata.distributions(name="openai-agents")):
        raise LaunchError(f"openai-agents is installed here, and also has a package named `agents`. {FIX}")
    root = Path(krebs_site.__file__).parent.parent
    for name in ("agents", "tools", "memory"):
        spec = util.find_spec(name)
        if spec and spec.origin and Path(spec.origin).parent != root / name:
            raise LaunchError(f"{spec.origin} hides Krebs's own package `{name}`. Take it off PYTHONPATH. {FIX}")


@contextmanager
def loading() -> Iterator[None]:
    """What imports make lives for ever, so looking through it for garbage, now or later, is wasted time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
