import signal
import threading

import click


@click.command()
def command() -> None:
    """Start scheduled runs, and find runs that no worker holds."""
    from krebs_site.launcher.site import open_site

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with open_site():
        from agents.runtime.scheduler import serve

        serve(stop)
