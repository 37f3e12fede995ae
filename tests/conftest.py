"""Every pytest process gets a temporary home with a real PostgreSQL and Valkey of its own."""

import atexit
import gc
import os
import re
import shutil
import tempfile
from functools import cache

import django
import httpcore2
import psycopg
import pytest
from django.conf import settings
from django.utils.module_loading import import_string
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from krebs_site.launcher.postgres import Postgres
from krebs_site.launcher.programs import CORE
from krebs_site.launcher.valkey import Valkey
from tests.support.environment import REMOVED

pytest_plugins = [
    "tests.support.api_fixtures",
    "tests.support.browser_fixtures",
    "tests.support.database_fixtures",
    "tests.support.internet",
    "tests.support.mail_fixtures",
    "tests.support.model_fixtures",
    "tests.support.repository_fixtures",
    "tests.support.forges",
    "tests.support.run_fixtures",
]

OWN_SETTINGS = re.compile(
    r"(ANTHROPIC|OPENAI|AZURE_OPENAI|GEMINI|MISTRAL|OPENROUTER|DEEPSEEK|OLLAMA|OTEL|SLACK|E2B)_.*"
    r"|(DATABASE|REDIS)_URL|HTTP_(HOST|PORT)|(SECRET|ENCRYPTION)_KEY"
    r"|KREBS_(URL|TOKEN|MAIL_URL|(GITHUB|GITEA|GITLAB|SLACK)_URL|DEFAULT_MODEL|DEBUG|LOG_FORMAT|METRICS_TOKEN|RETENTION_DAYS)"
    r"|KREBS_(OIDC_.*|PASSWORDS|SECOND_FACTOR|SIGN_IN_HOURS)"
)


def isolate_from_the_developers_krebs():
    if settings.configured:
        raise pytest.UsageError("Unset DJANGO_SETTINGS_MODULE: the tests must choose their home before settings load.")
    REMOVED.update({name: os.environ.pop(name) for name in list(os.environ) if OWN_SETTINGS.fullmatch(name)})
    home = tempfile.mkdtemp(prefix="krebs-test-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    os.environ["KREBS_WORKERS"] = "1"  # One test of `krebs up` has more.
    os.environ["KREBS_EMBEDDER"] = "none"  # Tests of embedding switch it on.
    os.environ.update(KREBS_HOME=home, KREBS_ENV_FILE=os.devnull, DJANGO_SETTINGS_MODULE="krebs_site.settings")
    os.environ["XDG_CONFIG_HOME"] = f"{home}/config"  # Where `krebs login` saves.
    django.setup()
    # Else the publisher's thread imports it, and adds loggers while pytest goes through them.
    import_string(settings.CHANNEL_LAYERS["default"]["BACKEND"])
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    settings.WHITENOISE_AUTOREFRESH = True  # Else each test client lists every static file.
    # The processes of pytest-xdist inherit this environment, and must come through here themselves.
    del os.environ["DJANGO_SETTINGS_MODULE"]


isolate_from_the_developers_krebs()
hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
hypothesis_settings.load_profile("seeded")


def pytest_collection_finish():
    """With the modules of every test loaded, a full collection of garbage would stall all threads for a second."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def programs():
    return CORE.install(settings.KREBS_CACHE)


@pytest.fixture(scope="session", autouse=True)
def valkey(programs):
    from krebs_site.environment import home

    os.environ["DJANGO_SETTINGS_MODULE"] = "krebs_site.settings"
    server = Valkey(home, programs, tied=True)
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def postgres(programs):
    from krebs_site.environment import home

    server = Postgres(home, programs, tied=True)
    server.start()
    with psycopg.connect(home.database_url, autocommit=True) as connection:
        connection.execute("ALTER SYSTEM SET fsync = off")
        connection.execute("SELECT pg_reload_conf()")
    yield server
    server.stop()


@pytest.fixture(scope="session")
def django_db_modify_db_settings(postgres):
    """pytest-django asks for this before it creates the test database."""


@pytest.fixture(scope="session", autouse=True)
def quick_emptying():
    """Django truncates every table after a test and makes the permissions anew, which takes longer than most tests."""
    from django.db import connection, transaction
    from django.test import TransactionTestCase

    def empty_tables(test_case):
        tables = set(connection.introspection.django_table_names()) - {"auth_permission", "django_content_type"}
        with transaction.atomic(), connection.cursor() as cursor:
            # As a replica it fires no trigger: neither those of foreign keys nor the ledger's.
            cursor.execute("SET LOCAL session_replication_role = replica")
            cursor.execute(";".join(f'DELETE FROM "{table}"' for table in tables))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", empty_tables)
        yield


@pytest.fixture(scope="session", autouse=True)
def certificates_read_once():
    """Each test has its own model server, and so its own client, which would read the system's certificates anew."""
    read = httpcore2.default_ssl_context
    kept = cache(lambda _file, **options: read(**options))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(httpcore2, "default_ssl_context", lambda **options: kept(os.getenv("SSL_CERT_FILE"), **options))
        yield
