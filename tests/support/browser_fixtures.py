"""Pages in a real browser, served by the real ASGI application in this process."""

import asyncio
import os
import re
import shutil
import socket
import threading
from contextlib import contextmanager

import pytest

# What Chromium logs for a refusal, which is an answer and no fault.
REFUSAL = re.compile(r"(status of|Status Error Code) (400|403|409|429)\b")


@contextmanager
def running(loop):
    """Playwright leaves its loop marked as running, which would break `asyncio.run` and the ORM in other tests."""
    from django.db import connections

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        asyncio._set_running_loop(loop)
        try:
            yield
        finally:
            connections.close_all()
            asyncio._set_running_loop(None)


@pytest.fixture(scope="session")
def chromium():
    from playwright.sync_api import sync_playwright

    # The shell draws pages alike, and starts no toolbar of its own for each.
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install Chromium to run the browser tests.")
    playwright = sync_playwright().start()
    browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
    loop = asyncio.get_running_loop()
    asyncio._set_running_loop(None)
    yield browser, loop
    with running(loop):
        browser.close()
        playwright.stop()


@pytest.fixture
def browser(chromium):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    with running(chromium[1]):
        yield chromium[0]


@pytest.fixture
def site_url(transactional_db):
    """The address of the whole site, sockets included."""
    import uvicorn

    from krebs_site.asgi import application
    from tests.support.stack import wait_for

    config = uvicorn.Config(
        application, lifespan="off", log_config=None, timeout_graceful_shutdown=10, proxy_headers=False
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        wait_for(lambda: server.started, 30, lambda: "The web server did not start.")
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def check_accessibility(page):
    from axe_playwright_python.sync_playwright import Axe

    findings = Axe().run(page).response["violations"]
    serious = [
        f"{finding['id']}: {node['html'][:200]} {node['failureSummary']}"
        for finding in findings
        if finding["impact"] in ("serious", "critical")
        for node in finding["nodes"]
    ]
    assert not serious, f"{page.url}\n" + "\n".join(serious)


def watch_console(page):
    """A list that fills with the page's errors."""
    errors = []

    def note(message):
        if message.type == "error" and not REFUSAL.search(message.text):
            errors.append(f"{message.text} ({message.location['url']})")

    page.on("console", note)
    page.on("pageerror", lambda error: errors.append(str(error)))
    return errors


@pytest.fixture
def open_page(site_url, browser):
    """`open_page(user, **context_options)`. At the end, console errors and serious axe findings fail the test."""
    from django.conf import settings
    from django.test import Client

    opened = []

    def open_page(user, **options):
        context = browser.new_context(**{"base_url": site_url, "viewport": {"width": 1440, "height": 900}} | options)
        if user:
            client, name = Client(), settings.SESSION_COOKIE_NAME
            client.force_login(user)
            context.add_cookies([{"name": name, "value": client.cookies[name].value, "url": site_url}])
        page = context.new_page()
        page.errors = watch_console(page)
        opened.append(page)
        return page

    yield open_page
    try:
        for page in opened:
            if not page.is_closed() and page.url != "about:blank":
                check_accessibility(page)
            assert not page.errors
    finally:
        for page in opened:
            page.context.close()


@pytest.fixture
def page(admin, working, open_page):
    """A browser page on which `admin` is signed in, while runs go on by themselves."""
    return open_page(admin)
