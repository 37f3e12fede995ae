"""Whether runs can be served."""

import redis
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import Error as DatabaseError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache


def broker_answers() -> bool:
    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=2, socket_connect_timeout=2) as client:
            return bool(client.ping())
    except redis.RedisError:
        return False


@login_not_required
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    from agents.runtime.health import live_workers, scheduler_alive

    try:
        parts = {"database": True, "worker": live_workers() > 0, "scheduler": scheduler_alive()}
    except DatabaseError:
        parts = {"database": False, "worker": False, "scheduler": False}
    parts["broker"] = broker_answers()
    return JsonResponse(parts, status=200 if all(parts.values()) else 503)
