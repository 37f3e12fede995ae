import psycopg
import pytest
from django.conf import settings

from tests.tools.calling import new_context
from tools.sql.results import Database


@pytest.fixture
def context(tmp_path):
    return new_context(tmp_path)


@pytest.fixture(scope="session")
def sales_database(postgres):
    """Beside Krebs's database on the test's own server, with a role that may do anything in it."""
    with psycopg.connect(settings.DATABASE_URL, autocommit=True) as server:
        server.execute("CREATE ROLE analyst LOGIN")
        server.execute("CREATE DATABASE sales OWNER analyst")
    host = settings.DATABASES["default"]["HOST"]
    return Database("sales", "postgresql", "sales", host=host, user="analyst", password="sales-password")


@pytest.fixture
def sales(sales_database, context, db):
    """The owner's own connection to a database that the context is granted read-only."""
    context.connections = {"sales": sales_database}
    with psycopg.connect(host=sales_database.host, dbname="sales", user="analyst", autocommit=True) as owner:
        owner.execute(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id serial, region text, ms int, amount numeric);"
            "INSERT INTO t (region, ms, amount) VALUES ('Nord', 10, 1.10), ('Süd', 20, 2000.25), ('Süd', 60, NULL)"
        )
        yield owner
