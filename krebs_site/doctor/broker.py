from collections.abc import Iterator

from krebs_site.doctor import Finding
from krebs_site.launcher.servers import broker_problem


def check() -> Iterator[Finding]:
    if problem := broker_problem():
        yield Finding("Broker", problem, "Start that server or correct REDIS_URL; unset it to use Krebs's own.")
    else:
        yield Finding("Broker", "answers")
