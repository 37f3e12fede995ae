"""From no model to a scheduled agent whose work can be found, exported and continued."""

from pathlib import Path

from playwright.sync_api import expect

from agents.models import Agent, Run, Schedule
from tests.support.browser_fixtures import check_accessibility
from tests.support.runs import reaches
from tests.support.scripted_model import call, script


def test_connect_a_model_schedule_a_task_and_continue_its_session(page, model_server):
    page.goto("/models/")
    page.get_by_label("Address").fill(model_server.url)
    page.get_by_label("API key").fill("wrong-key")
    page.get_by_role("button", name="Test and connect").click()
    expect(page.get_by_text("refused the API key")).to_be_visible()
    page.get_by_label("API key").fill("right-key")
    page.get_by_role("button", name="Test and connect").click()
    page.get_by_label("Model", exact=True).select_option("scripted")
    page.get_by_role("button", name="Test this model").click()
    expect(page.get_by_text("scripted answered in")).to_be_visible()
    check_accessibility(page)
    page.get_by_role("button", name="Create an agent").click()
    page.wait_for_url("**/agents/*/")
    assert Agent.objects.values_list("model", "state").get() == ("anthropic/scripted", "ready")

    page.goto("/schedules/")
    page.get_by_role("link", name="New schedule").click()
    page.get_by_label("Name").fill("Nightly report")
    page.get_by_label("Task").fill(script(call("file.list"), "All quiet tonight."))
    page.get_by_label("Cron line").fill("30 2 * * *")
    page.get_by_label("Time zone").fill("Europe/Berlin")
    expect(page.get_by_text("At 02:30 every day (Europe/Berlin)")).to_be_visible()
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Run now").click()
    page.wait_for_url("**/runs/*/")
    reaches(Run.objects.get(), "completed")
    page.goto(Schedule.objects.get().get_absolute_url())
    expect(page.get_by_text("Started by admin. All quiet tonight.")).to_be_visible()

    page.goto("/sessions/?q=QUIET")
    page.get_by_role("link", name="Nightly report").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    page.goto("/sessions/import/")
    page.get_by_label("File").set_input_files(Path(download.value.path()))
    page.get_by_role("button", name="Import").click()
    page.get_by_label("Verbosity").select_option("low")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved.")).to_be_visible()
    session_url = page.url
    page.get_by_label("Message").fill(script("Still quiet."))
    page.get_by_role("button", name="Send").click()
    page.wait_for_url("**/runs/*/")
    page.goto(session_url)
    expect(page.get_by_text("Still quiet.", exact=True)).to_be_visible()
    assert [message["role"] for message in model_server.last_request["messages"]].count("assistant") == 2
