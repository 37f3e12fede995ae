import asyncio

import pytest

from agents.actions.agents import update_agent
from tests.support.scripted_model import call

CLEAN = [["item", "note"], ["Pen", "blue, fine"], ["Café", "2"]]


@pytest.fixture
def client(client, admin):
    client.force_login(admin)
    return client


def downloaded(client, run, path):
    async def read(response):
        return b"".join([block async for block in response])

    return asyncio.run(read(client.get(f"/runs/{run.id}/files/download/", {"path": path})))


def test_a_file_is_served_as_the_run_left_it_and_no_other_is(admin, client, agent, perform):
    (agent.workspace.root / "private.txt").write_text("Not the run's")
    run = perform(agent, call("file.write", path="out/a b#.md", content="# Report\n"))
    (agent.workspace.root / "out/a b#.md").write_text("Changed later")

    assert "path=out/a%20b%23.md" in client.get(f"/runs/{run.id}/files/").text
    assert "<h1>Report</h1>" in client.get(f"/runs/{run.id}/files/view/", {"path": "out/a b#.md"}).text
    assert downloaded(client, run, "out/a b#.md") == b"# Report\n"

    update_agent(admin, agent, permissions={"forbidden_paths": ["out"]})
    for path in ("private.txt", "../private.txt", "", "out/a b#.md"):
        assert client.get(f"/runs/{run.id}/files/download/", {"path": path}).status_code == 404


def test_tables_are_previewed_however_they_were_saved(client, agent, perform):
    saved = {
        "clean.csv": 'item,note\nPen,"blue, fine"\nCafé,2\n',
        "excel.CSV": "\ufeffitem;note\r\nPen;blue, fine\r\n;\r\nCafé;2\r\n\r\n",
        "hinted.csv": "sep=;\nitem;note\nPen;blue, fine\nCafé;2\n",
        "tabs.tsv": "item\tnote\nPen\tblue, fine\nCafé\t2",
    }
    run = perform(agent, [call("file.write", path=path, content=content) for path, content in saved.items()])

    for path in saved:
        assert client.get(f"/runs/{run.id}/files/view/", {"path": path}).context["table"] == CLEAN, path


def test_the_insides_of_a_repository_are_not_listed(client, agent, perform):
    run = perform(agent, [call("file.write", path=path, content="x") for path in ("app/.git/index", ".gitignore")])

    assert [file.path for file in client.get(f"/runs/{run.id}/files/").context["files"]] == [".gitignore"]
