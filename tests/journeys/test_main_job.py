"""From the printed link to changed files, on real processes and in a real browser."""

import re

from playwright.sync_api import expect

from tests.support.browser_fixtures import check_accessibility, watch_console
from tests.support.scripted_model import call, script
from tests.support.stack import Stack

SERVER_AWAY = re.compile(
    r"WebSocket connection to .* failed|net::ERR_(CONNECTION_|EMPTY_RESPONSE)|^htmx:(afterRequest|sendError)"
)
TASK = "Correct the greeting, and note it in the changelog. " + script(
    {
        "text": "First I will read **the greeting**, and only then will I change it.",
        "tools": [call("file.read", path="greeting.txt")],
        "delay": 2,
        "pieces": 12,
        "pace": 0.2,
    },
    call("file.edit", path="greeting.txt", old_string="Helo", new_string="Hello"),
    call("code.shell", command="echo 'Corrected the greeting' >> CHANGELOG; rm TODO"),
    "The greeting is correct now.",
)


def test_a_task_on_a_real_folder_waits_for_approval_across_a_restart(model_server, browser, tmp_path):
    (tmp_path / "greeting.txt").write_text("Helo, world\n")
    (tmp_path / "TODO").write_text("Correct the greeting.\n")
    env = {"ANTHROPIC_API_KEY": "test-key", "ANTHROPIC_BASE_URL": model_server.url}
    with Stack(env) as stack, browser.new_context() as context:
        page = context.new_page()
        errors = watch_console(page)
        page.goto(stack.url)
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

        page.goto(stack.link)
        page.get_by_label("Task").fill(TASK)
        page.get_by_label("Folder").fill(str(tmp_path))
        check_accessibility(page)
        page.get_by_role("button", name="Start", exact=True).click()

        expect(page.locator("#draft")).not_to_be_empty(timeout=90_000)
        expect(page.locator("#timeline strong")).to_have_text("the greeting")
        card = page.locator(".request")
        expect(card).to_contain_text("echo 'Corrected the greeting' >> CHANGELOG")
        expect(page.locator(".call summary", has_text="greeting.txt")).to_have_count(2)
        expect(page).to_have_title(re.compile(r"^\(1\) "))
        card.get_by_label("A note or reason").fill("Go ahead.")
        check_accessibility(page)
        assert not errors

        assert stack.stop() == 0
        expect(page.get_by_text("Reconnecting")).to_be_visible()
        stack.start()
        expect(page.get_by_text("Reconnecting")).to_be_hidden()
        errors[:] = [error for error in errors if not SERVER_AWAY.search(error)]
        assert (tmp_path / "TODO").exists() and not (tmp_path / "CHANGELOG").exists()

        expect(card.get_by_label("A note or reason")).to_have_value("Go ahead.")
        card.get_by_role("button", name="Apply changes").click()
        expect(page.locator("#run-head")).to_contain_text("Completed", timeout=90_000)
        expect(page.locator("#timeline .reply").last).to_have_text("The greeting is correct now.")
        expect(page.locator(".call")).to_have_count(3)
        expect(page.locator("#files")).to_contain_text("CHANGELOG")
        check_accessibility(page)

        assert (tmp_path / "greeting.txt").read_text() == "Hello, world\n"
        assert (tmp_path / "CHANGELOG").read_text() == "Corrected the greeting\n"
        assert not (tmp_path / "TODO").exists()
        assert stack.sql("SELECT approved_by FROM agent_executions WHERE tool_id = 'code.shell'") == [(["admin"],)]
        assert not errors
        assert "Traceback" not in stack.logs()
