"""Installs, starts and watches the processes that Krebs is made of."""

import sys


class LaunchError(Exception):
    """Krebs cannot start. The message is one line and names the fix."""


def say(line: str) -> None:
    """Progress goes to standard error, so that standard output holds only what a command is asked for."""
    print(line, file=sys.stderr, flush=True)
