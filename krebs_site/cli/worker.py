import os
import socket
import warnings

import click


@click.command()
def command() -> None:
    """Carry out runs. Any number of workers may share a database."""
    from celery.exceptions import SecurityWarning
    from django.conf import settings

    from krebs_site.launcher.programs import CORE
    from krebs_site.launcher.site import open_site

    # Celery warns root for fear of pickled messages, which this worker does not accept.
    warnings.simplefilter("ignore", SecurityWarning)
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # They would load every view.
    CORE.install(settings.KREBS_CACHE)
    with open_site():
        from krebs_site.celery import app

        worker = app.Worker(
            hostname=f"{os.getpid()}@{socket.gethostname()}",
            pool_cls="threads",
            concurrency=settings.KREBS_WORKER_THREADS,
            quiet=True,
            redirect_stdouts=False,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )
        worker.start()
    raise SystemExit(worker.exitcode)
