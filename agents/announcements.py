"""Tells open pages and sockets that something happened. Losing an announcement loses nothing."""

import asyncio
import logging
import threading
from functools import cache, partial
from typing import Any
from uuid import UUID

from channels.layers import get_channel_layer
from django.db import transaction

logger = logging.getLogger(__name__)

SITE_GROUP = "site"
BACKLOG = 10_000


def run_group(run_id: UUID | str) -> str:
    return f"run.{run_id}"


class Publisher:
    """Sends in order from one long-lived event loop, so that no caller waits for the broker."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.queue: asyncio.Queue[tuple[str, dict[str, Any]]] = asyncio.Queue()
        threading.Thread(
            target=self.loop.run_until_complete, args=[self.serve()], name="publisher", daemon=True
        ).start()

    def publish(self, group: str, message: dict[str, Any]) -> None:
        if self.queue.qsize() < BACKLOG:
            self.loop.call_soon_threadsafe(self.queue.put_nowait, (group, message))

    async def serve(self) -> None:
        while True:
            group, message = await self.queue.get()
            try:
                await get_channel_layer().group_send(group, message)
            except Exception as error:
                logger.debug("An announcement was dropped: %s", error)


publisher = cache(Publisher)


def announce(group: str, message: dict[str, Any]) -> None:
    """Publish once the transaction commits."""
    transaction.on_commit(partial(publisher().publish, group, message))


def announce_change(what: str, agent_id: UUID | None = None) -> None:
    """`what` is the sort of thing to read again: agents, runs, confirmations or access."""
    announce(SITE_GROUP, {"type": "site.changed", "what": what, "agent": str(agent_id or "")})
