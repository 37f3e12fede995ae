from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection, transaction

from memory import statements
from memory.models import Memory

NAME = "SELECT name FROM memory_memory WHERE id = %s FOR UPDATE"
RENAME = "UPDATE memory_memory SET name = name || %s WHERE id = %s"


@pytest.fixture
def row(transactional_db):
    return Memory.objects.create(name="a").id


def name_seen_by_others(row):
    def read():
        with closing(connection), transaction.atomic():
            return Memory.objects.select_for_update(nowait=True).get(id=row).name

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(read).result()


def test_a_right_guess_is_written_at_the_end_and_locks_nothing_before(row):
    with statements.batch():
        assert statements.expect(NAME, [row], ("a",)) == ("a",)
        statements.write(RENAME, ["b", row])
        assert name_seen_by_others(row) == "a"
    assert name_seen_by_others(row) == "ab"


@pytest.mark.parametrize("then_read", [False, True])
def test_after_a_wrong_guess_nothing_is_written_or_announced(row, then_read):
    announced = []
    with pytest.raises(statements.WrongGuess), statements.batch():
        statements.write("INSERT INTO auth_group (name) VALUES (%s)", ["written first"])
        statements.expect(NAME, [row], ("z",))
        statements.write(RENAME, ["b", row])
        transaction.on_commit(lambda: announced.append(True))
        if then_read:
            Memory.objects.count()
    assert (name_seen_by_others(row), announced, statements.query("SELECT name FROM auth_group")) == ("a", [], [])


def test_a_batch_that_has_read_asks_instead_of_guessing_and_can_be_rolled_back(row):
    with pytest.raises(ZeroDivisionError), statements.batch():
        statements.write(RENAME, ["b", row], row)
        statements.write(RENAME, ["c", row], row)
        assert statements.expect(NAME, [row], ("z",)) == ("abc",)
        raise ZeroDivisionError
    assert name_seen_by_others(row) == "a"
