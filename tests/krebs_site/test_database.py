from django.db import connection


def test_pgvector_can_be_used(db):
    with connection.cursor() as cursor:
        cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
        cursor.execute("SELECT '[0,3]'::vector <-> '[4,0]'::vector, lower('ÄÖ')")
        assert cursor.fetchone() == (5, "äö")
