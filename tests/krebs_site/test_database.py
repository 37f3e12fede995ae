from concurrent.futures import ThreadPoolExecutor

import psycopg
from django.db import connection
from psycopg_pool import ConnectionPool

from tests.support.stack import wait_for


def test_pgvector_can_be_used(db):
    with connection.cursor() as cursor:
        cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
        cursor.execute("SELECT '[0,3]'::vector <-> '[4,0]'::vector, lower('ÄÖ')")
        assert cursor.fetchone() == (5, "äö")


def test_connections_that_the_server_dropped_are_replaced_unnoticed(transactional_db, settings):
    connection.close()
    for idle in [connection.pool.getconn() for _ in range(8)]:
        connection.pool.putconn(idle)
    with psycopg.connect(settings.DATABASE_URL) as other:
        query = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
        assert other.execute(query, [connection.settings_dict["NAME"]]).rowcount >= 8

    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
        assert cursor.fetchone() == (1,)


def test_whoever_waits_through_a_long_outage_is_served_when_the_server_is_back(db, caplog):
    address = connection.get_connection_params()
    server = {**address, "port": 1, "host": "/nonexistent"}
    options = {**connection.settings_dict["OPTIONS"]["pool"], "reconnect_timeout": 0.1}
    with ConnectionPool(kwargs=lambda: server, **options) as pool, ThreadPoolExecutor() as threads:
        waiting = threads.submit(pool.getconn, 10)
        wait_for(lambda: caplog.text.count("reconnection attempt in pool") >= 2, 10)
        server = address
        with waiting.result() as served:
            assert served.execute("SELECT 1").fetchone() == (1,)
