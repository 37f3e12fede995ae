from playwright.sync_api import expect

from agents.actions.runs import start_run
from tests.support.browser_fixtures import check_accessibility
from tests.support.scripted_model import call, script


def test_a_command_is_previewed_run_looked_at_and_undone(admin, make_agent, page, tmp_path):
    (tmp_path / "notes.txt").write_text("Keep me\n")
    task = script(call("code.shell", command="rm notes.txt && echo new > new.txt"))
    run = start_run(admin, make_agent(workspace=str(tmp_path)), task)
    page.goto(run.get_absolute_url())
    page.get_by_role("button", name="Preview effects").click()
    expect(page.locator(".rehearsal")).to_contain_text("It would change 2 files")
    assert (tmp_path / "notes.txt").exists()
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.locator("#run-head")).to_contain_text("Completed")

    page.locator(".call summary").click()
    expect(page.locator(".call .diff .removed")).to_contain_text("Keep me")
    page.get_by_role("link", name="See the changes").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as it was").click()
    assert download.value.path().read_text() == "Keep me\n"
    check_accessibility(page)

    (tmp_path / "new.txt").write_text("A person's\n")
    page.get_by_role("link", name="Undo", exact=True).click()
    expect(page.locator("#conflicts")).to_contain_text("new.txt")
    check_accessibility(page)
    page.get_by_role("button", name="keep the later changes").click()
    expect(page.locator("#run-head")).to_contain_text("Completed")
    assert [(tmp_path / name).read_text() for name in ("notes.txt", "new.txt")] == ["Keep me\n", "A person's\n"]
    page.goto(run.get_absolute_url())
    expect(page.locator("#timeline")).to_contain_text("admin undid this run")


def test_a_persons_files_come_before_the_insides_of_a_repository(admin, agent, client, perform):
    paths = [*(f".git/refs/heads/{number}" for number in range(6)), "prices.py"]
    run = perform(agent, [call("file.write", path=path, content="x") for path in paths])
    client.force_login(admin)

    rows = client.get(f"/runs/{run.id}/changes/").context["rows"]
    assert [row["path"] for row in rows if row["unfolded"]] == ["prices.py"]
    operations = [step["path"] for step in client.get(f"/runs/{run.id}/undo/").context["operations"]]
    assert operations[0] == "prices.py" and set(paths) <= set(operations)
