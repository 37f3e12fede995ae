"""The one Celery task. It carries nothing, so losing or doubling a message changes nothing."""

import logging

from celery import shared_task
from django.db import transaction

logger = logging.getLogger(__name__)


@shared_task(ignore_result=True)
def work() -> None:
    from agents.runtime import worker

    worker.work()


def wake_worker() -> None:
    """After the commit, ask a worker to look for runs. If the broker is away, the sweeper asks again."""

    def send() -> None:
        try:
            work.apply_async(retry=False)
        except Exception as error:
            logger.warning("The broker took no wake-up: %s", error)

    transaction.on_commit(send)
