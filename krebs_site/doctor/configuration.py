import shutil
from collections.abc import Iterator

from django.conf import settings
from django.core import checks

from krebs_site.doctor import Finding

LOW_GIGABYTES = 1


def check() -> Iterator[Finding]:
    for message in checks.run_checks():
        yield Finding("Settings", str(message.msg), message.hint or "Correct it.", optional=not message.is_serious())
    free = shutil.disk_usage(settings.KREBS_HOME).free / 1e9
    fix = "Free some space, or move KREBS_HOME." if free < LOW_GIGABYTES else ""
    yield Finding("Home", f"{settings.KREBS_HOME}, {free:.1f} GB free", fix, optional=True)
