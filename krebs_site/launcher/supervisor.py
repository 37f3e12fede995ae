"""Keeps the parts of `krebs up` running."""

import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from django.conf import settings

from krebs_site.launcher import LaunchError, say
from krebs_site.launcher.home import Home
from krebs_site.launcher.process import Process
from krebs_site.launcher.server import Server

# -P keeps the working directory, where a project may have its own `agents` or `tools`, off the import path.
KREBS = (sys.executable, "-P", "-m", "krebs_site.cli")
# Beyond the time that a worker gives its tools to finish.
STOP_SECONDS = 12
STEADY_SECONDS = 10
LONGEST_PAUSE = 8


class Part:
    """A `krebs` command that runs until it is stopped."""

    def __init__(self, home: Home, name: str) -> None:
        self.process = Process(home, name)

    def start(self, *options: str) -> None:
        self.process.start([*KREBS, self.process.name, *options], if_orphaned=signal.SIGKILL)


@dataclass
class Watched:
    service: Part | Server
    started_at: float = 0
    pause: float = 0

    def revive(self) -> None:
        """Start it again if it died: at once the first time, then ever more slowly while it keeps dying."""
        age = time.monotonic() - self.started_at
        if self.service.process.is_running() or age < self.pause:
            return
        self.pause = 0.5 if age > STEADY_SECONDS else min(self.pause * 2 + 0.5, LONGEST_PAUSE)
        self.started_at = time.monotonic()
        say(f"{self.service.process.name} stopped; starting it again.")
        try:
            self.service.start()
        except LaunchError as error:
            say(str(error))


def supervise(services: Sequence[Part | Server]) -> NoReturn:
    watched = [Watched(service) for service in services]
    while True:
        for each in watched:
            each.revive()
        time.sleep(0.25)


def stop_together(services: Sequence[Part | Server]) -> None:
    deadline = time.monotonic() + settings.KREBS_HANDOVER_SECONDS + STOP_SECONDS
    for service in services:
        service.process.ask_to_stop()
    for service in services:
        service.process.wait_or_kill(deadline - time.monotonic())
