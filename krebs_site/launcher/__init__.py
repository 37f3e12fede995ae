"""Installs, starts and watches the processes that Krebs is made of."""


class LaunchError(Exception):
    """Krebs cannot start. The message is one line and names the fix."""
