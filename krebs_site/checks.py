"""Settings that work but are probably a mistake. `krebs web` and `krebs doctor` show them."""

import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core import checks

LOOPBACK = ("127.0.0.1", "::1", "localhost")


@checks.register("krebs")
def check_exposure(**_: Any) -> list[checks.CheckMessage]:
    return list(_exposure())


def _exposure() -> Iterator[checks.Warning]:
    url = urlsplit(settings.KREBS_URL)
    if settings.HTTP_HOST not in LOOPBACK and url.hostname in LOOPBACK and not os.environ.get("KREBS_URL"):
        yield checks.Warning(
            f"Krebs listens on {settings.HTTP_HOST}, but its links point to {url.hostname}.",
            hint="If people reach it from other machines, set KREBS_URL to the address they use.",
            id="krebs.W001",
        )
    if url.hostname not in LOOPBACK and url.scheme == "http":
        yield checks.Warning(
            "Sign-in links and tokens cross the network unencrypted.",
            hint="Put an HTTPS proxy in front of Krebs, and set KREBS_URL to its address.",
            id="krebs.W002",
        )
    if settings.DEBUG and (settings.HTTP_HOST not in LOOPBACK or url.hostname not in LOOPBACK):
        yield checks.Warning(
            "Error pages show Krebs's internals to the network.", hint="Unset KREBS_DEBUG.", id="krebs.W003"
        )
