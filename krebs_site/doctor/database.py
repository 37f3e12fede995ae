from collections.abc import Iterator

from django.db import connection

from krebs_site.doctor import Finding
from krebs_site.launcher.servers import database_problem
from krebs_site.launcher.site import has_unapplied_migrations


def check() -> Iterator[Finding]:
    if problem := database_problem():
        yield Finding("Database", problem, "Start that server or correct DATABASE_URL; unset it to use Krebs's own.")
        return
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT current_setting('server_version'),"
            " (SELECT default_version FROM pg_available_extensions WHERE name = 'vector')"
        )
        postgres, pgvector = cursor.fetchone()
    if not pgvector:
        yield Finding("Database", f"PostgreSQL {postgres} has no pgvector", "Install pgvector 0.8 on that server.")
    elif has_unapplied_migrations():
        yield Finding("Database", "its tables are missing or out of date", "Start Krebs with `krebs up`.")
    else:
        yield Finding("Database", f"PostgreSQL {postgres} with pgvector {pgvector}")
