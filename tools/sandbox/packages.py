"""Python packages that an administrator wants ready in a sandbox. Each list is installed once, for all agents."""

import fcntl
import hashlib
import shutil
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings

from tools.results import ToolError
from tools.sandbox.interpreters import BASE_PYTHON, build_environment

INSTALL_SECONDS = 900
RETRY_SECONDS = 120


@dataclass
class Attempt:
    problem: str = "They are still being installed; try again in a minute."
    ended_at: float | None = None
    ended: threading.Event = field(default_factory=threading.Event)


_attempts: dict[Path, Attempt] = {}
_guard = threading.Lock()


def prepare(names: Sequence[str]) -> Path:
    """The folder that holds the packages. Wheels only, so that nothing of theirs runs outside a sandbox."""
    folder = _folder(names)
    draft = folder.with_suffix(".draft")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                shutil.rmtree(draft, ignore_errors=True)
                _install(names, draft)
                (draft / "packages").rename(folder)
                shutil.rmtree(draft)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ToolError(f"They could not be installed: {error}.") from error
    return folder


def wait_for(names: Sequence[str], seconds: float, interrupted: threading.Event) -> Path:
    """As `prepare`, but the install goes on when the caller gives up, and one that failed is not retried at once."""
    folder = _folder(names)
    if folder.exists():
        return folder
    with _guard:
        attempt = _attempts.get(folder)
        if not attempt or (attempt.ended_at and time.monotonic() > attempt.ended_at + RETRY_SECONDS):
            attempt = _attempts[folder] = Attempt()
            threading.Thread(target=_attempt, args=(names, attempt), name="packages", daemon=True).start()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not interrupted.is_set() and not attempt.ended.wait(0.05):
        pass
    if not folder.exists():
        raise ToolError(f"The packages {', '.join(names)} are not ready. {attempt.problem}")
    return folder


def _attempt(names: Sequence[str], attempt: Attempt) -> None:
    try:
        prepare(names)
    except ToolError as error:
        attempt.problem = f"{error} An administrator can check with `krebs doctor`."
    finally:
        attempt.ended_at = time.monotonic()
        attempt.ended.set()


def _folder(names: Sequence[str]) -> Path:
    key = " ".join([str(BASE_PYTHON), *sorted({name.lower() for name in names})])
    return Path(settings.KREBS_CACHE, "python-packages", hashlib.sha256(key.encode()).hexdigest()[:12])


def _install(names: Sequence[str], draft: Path) -> None:
    build_environment(draft / "installer")
    pip = [str(draft / "installer/bin/python"), "-I", "-m", "pip", "install", "--quiet", "--no-input"]
    options = ["--disable-pip-version-check", "--only-binary", ":all:", "--target", str(draft / "packages")]
    answer = subprocess.run([*pip, *options, "--", *names], capture_output=True, text=True, timeout=INSTALL_SECONDS)
    if answer.returncode:
        last_line = answer.stderr.strip().rpartition("\n")[2]
        raise ToolError(f"They could not be installed ({last_line[:300]}).")
