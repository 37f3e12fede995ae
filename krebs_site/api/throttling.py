import time
from typing import Any

from django.conf import settings
from django.core.cache.backends.locmem import LocMemCache
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

MINUTE = 60
# Counted in each web process, so that the API goes on while the broker is away.
counts = LocMemCache("api-requests", {"TIMEOUT": 2 * MINUTE, "OPTIONS": {"MAX_ENTRIES": 10_000}})


class RequestsPerMinute(BaseThrottle):
    """One counter a person. DRF's own throttles copy a list of every recent request on each one."""

    def allow_request(self, request: Request, view: Any) -> bool:
        key = f"{request.user.pk}:{time.time() // MINUTE}"
        counts.add(key, 0)
        return counts.incr(key) <= settings.KREBS_API_RATE

    def wait(self) -> float:
        return MINUTE - time.time() % MINUTE
