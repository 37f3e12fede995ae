import pytest
from playwright.sync_api import expect

from tests.support.scripted_model import call

PART = """
<div id="part">{notice}
  <textarea aria-label="Note"></textarea><input type="checkbox" aria-label="Tick">
  <input type="hidden" name="digest" value="{version}">
  <details id="more"><summary>More</summary><p>Version {version}</p></details>
  <div id="same" data-keep="1">Loading</div><div id="newer" data-keep="{version}">Loading</div>
</div>"""
UPDATE = """async (html) => {
  const { update } = await import("/static/js/live.js");
  const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("part");
  update(document.getElementById("part"), fresh);
}"""


def test_an_update_keeps_what_the_reader_did_and_shows_what_is_new(admin, open_page):
    page = open_page(admin)
    page.goto("/account/")
    page.locator("main").evaluate("(main, html) => (main.innerHTML = html)", PART.format(notice="", version=1))
    page.locator("[data-keep]").evaluate_all("(parts) => parts.forEach((part) => (part.textContent = 'Loaded'))")
    page.get_by_text("More").click()
    page.get_by_label("Tick").check()
    page.get_by_label("Note").fill("Half a tho")

    page.evaluate(UPDATE, PART.format(notice='<p id="notice">Something new</p>', version=2))
    page.keyboard.type("ught")

    expect(page.get_by_label("Note")).to_have_value("Half a thought")
    expect(page.get_by_label("Tick")).to_be_checked()
    expect(page.get_by_text("Version 2")).to_be_visible()
    expect(page.locator("#notice")).to_be_visible()
    expect(page.locator("[name=digest]")).to_have_value("2")
    expect(page.locator("[data-keep]")).to_have_text(["Loaded", "Loading"])


@pytest.mark.parametrize("status", [None, 502], ids=["refused", "behind a proxy"])
def test_a_part_that_missed_the_server_loads_once_it_is_back(admin, agent, perform, open_page, status):
    run = perform(agent, call("file.write", path="a.txt", content="It is all here."), "Done.")
    page = open_page(admin)
    page.goto(f"/runs/{run.id}/")
    expect(page.locator("body")).to_have_attribute("data-connected", "")
    page.route("**/calls/*/", lambda route: route.fulfill(status=status) if status else route.abort(), times=1)
    with page.expect_console_message(lambda message: "htmx" in message.location["url"]):
        page.locator(".call summary").click()

    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    expect(page.locator(".call .inside")).to_contain_text("It is all here.")
    expect(page.locator(".toast")).to_have_count(0)
    page.errors.clear()
