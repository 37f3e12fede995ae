import time
from abc import ABC, abstractmethod
from pathlib import Path

from krebs_site.launcher import LaunchError
from krebs_site.launcher.home import Home
from krebs_site.launcher.locks import locked
from krebs_site.launcher.process import Process

# Long enough for PostgreSQL to replay its log after a crash.
START_SECONDS = 300


class Server(ABC):
    """An embedded server. If `tied`, it ends when the process that started it does, however that ends."""

    title: str
    process: Process

    def __init__(self, home: Home, programs: Path, *, tied: bool) -> None:
        self.home = home
        self.programs = programs
        self.tied = tied

    @abstractmethod
    def spawn(self) -> None: ...

    @abstractmethod
    def answers(self) -> bool: ...

    def start(self) -> None:
        """Return once the server answers, whether it was running, on its way down, or gone."""
        with locked(self.home.run / f"{self.process.name}.lock"):
            deadline = time.monotonic() + START_SECONDS
            spawned = False
            while not (self.process.pid and self.answers()):
                if not self.process.pid and not spawned:
                    self.spawn()
                    spawned = True
                elif not self.process.pid or time.monotonic() > deadline:
                    raise LaunchError(f"{self.title} did not start. The reason is in {self.process.log}.")
                time.sleep(0.02)

    def stop(self) -> None:
        self.process.stop()
