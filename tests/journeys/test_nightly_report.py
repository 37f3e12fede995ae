"""Every night, report on my PostgreSQL database and these CSV files, with a chart, to my team."""

from django.utils import timezone
from playwright.sync_api import expect

from agents.models import Agent, Run, Schedule
from agents.notifications import outbox
from tests.support.runs import calls, reaches
from tests.support.scripted_model import call, script
from tests.support.stack import wait_for
from tools.models.connections import DatabaseConnection

TARGETS = "\ufeffTargets for 2026\r\n\r\nRegion;Target\r\nNord;1,50\r\nSüd;1.900,00\r\n;\r\n"
CHART = """
import pandas
frame = pandas.read_csv("reports/sums.csv")
frame.plot.bar(x="region").figure.savefig("reports/chart.png")
"""
TASK = "Compare sales with targets. " + script(
    call(
        "code.sql",
        connection="sales",
        tables={"sold": "SELECT region, sum(amount) AS total FROM t GROUP BY 1"},
        query="SELECT region, round(total - target, 2) AS ahead "
        "FROM sold JOIN 'data/targets.csv' USING (region) ORDER BY 1",
        save_as="reports/sums.csv",
    ),
    call("code.python", code=CHART),
    "**Süd** is ahead of its target.",
)


def test_from_a_preset_to_the_teams_mail(make_agent, sales_owner, sales_database, mailbox, page, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/targets.csv").write_text(TARGETS, newline="")
    page.goto("/agents/new/")
    page.get_by_role("link", name="Nightly reporter").click()
    page.get_by_label("Workspace folder").fill(str(tmp_path))
    page.get_by_role("button", name="Create the agent").click()
    expect(page.locator("h1")).to_contain_text("Ready")
    login = {"host": sales_database.host, "database": "sales", "user": "analyst", "password": "sales-password"}
    DatabaseConnection.objects.create(name="sales", **login).grants.create(
        agent_id=Agent.objects.get().id, tools="code.sql"
    )

    page.goto("/schedules/new/")
    page.get_by_label("Name").fill("Sales")
    page.get_by_label("Task").fill(TASK)
    page.get_by_label("Cron line").fill("0 2 * * *")
    page.get_by_label("Expected outputs").fill("reports/sums.csv\nreports/*.png")
    page.get_by_label("Recipients").fill("team@example.com; lead@example.com")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("It has not been due yet")).to_be_visible()

    Schedule.objects.update(next_due_at=timezone.now())
    run = reaches(wait_for(Run.objects.first, 30), "completed", "failed", seconds=240)
    assert run.status == "completed", [each.text for each in calls(run)]
    for _ in range(2):
        outbox.send_due()
    assert sorted(each.delivered_to for each in mailbox.messages) == [["lead@example.com"], ["team@example.com"]]
    message = mailbox.messages[0]
    assert message.files["chart.png"].startswith(b"\x89PNG")
    assert message.files["sums.csv"].decode("utf-8-sig").split() == ["region,ahead", "Nord,-0.40", "Süd,100.25"]
    html = message.get_body(["html"]).get_content()
    assert "<strong>Süd</strong>" in html and str(run.id) in html

    page.locator("#schedule .list a").click()
    expect(page.locator("#outputs .badge")).to_have_text(["Sent", "Sent"])
    expect(page.get_by_alt_text("reports/chart.png")).to_be_visible()
