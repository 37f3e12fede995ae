"""Runs in the sandbox, and imports nothing of Krebs: an MCP server that drives one Chromium through Playwright.

The sandbox and its proxy confine the browser. Nothing here is a guard.
"""

import asyncio
import base64
import json
import os
import re
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import mcp_types as types
from mcp.server import MCPServer
from playwright.async_api import (
    BrowserContext,
    ConsoleMessage,
    Dialog,
    Error,
    Locator,
    Page,
    ProxySettings,
    Request,
    Response,
    async_playwright,
)

WIDTH, HEIGHT = 1280, 800
ACTION_SECONDS, LOAD_SECONDS = 10, 30
# A page has settled once it has made no request for a moment. Some never do.
QUIET_SECONDS, SETTLE_SECONDS = 0.3, 5
# A long page is shown in pieces, since a model's picture is scaled down to about this height.
PIECE_HEIGHT, MOST_PIECES = 1500, 5
LONGEST_OUTLINE = 1_000_000
# After an action, a longer outline is given by its new lines alone.
SHORT_OUTLINE = 4000
MOST_EVENTS, LONGEST_EVENT = 20, 500
MOST_TABS = 5
REF = re.compile(r"\[?(?:ref=)?((?:f\d+)?e\d+)\]?")
LINE_WITH_REF = re.compile(r"^ *- (.*?)(?: \[active\])? \[ref=(\w+)\](?: \[cursor=\w+\])?(.*)$", re.MULTILINE)


class Browser:
    def __init__(self, context: BrowserContext) -> None:
        self.context = context
        # What the model has not been told yet: errors, dialogs and new tabs.
        self.events: list[str] = []
        # As the model last got it.
        self.outline = ""
        self._loading: set[Request] = set()
        self._last_traffic = 0.0
        context.set_default_timeout(ACTION_SECONDS * 1000)
        context.on("page", self._on_tab)
        context.on("dialog", self._on_dialog)
        context.on("console", self._on_console)
        context.on("weberror", lambda failure: self.note(f"Uncaught: {failure.error.stack or failure.error.message}"))
        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfinished", self._on_request_end)
        context.on("requestfailed", self._on_request_end)

    @property
    def page(self) -> Page:
        """The newest tab."""
        if not self.context.pages:
            raise Error("No page is open. Call browser_open.")
        return self.context.pages[-1]

    def note(self, event: str) -> None:
        if len(self.events) <= MOST_EVENTS and (short := event[:LONGEST_EVENT]) not in self.events:
            self.events.append(short if len(self.events) < MOST_EVENTS else "More is left out.")

    async def find(self, target: str) -> Locator:
        if not (ref := REF.fullmatch(target.strip())):
            return self.page.locator(target)
        found = self.page.locator(f"aria-ref={ref[1]}")
        with suppress(Error):
            if await found.count():
                return found
        raise Error(f"The page has no {ref[1]} now. Call browser_read for its present refs.")

    async def settle(self) -> None:
        start = self._last_traffic = time.monotonic()
        while (now := time.monotonic()) < start + SETTLE_SECONDS:
            if not self._loading and now > self._last_traffic + QUIET_SECONDS:
                return
            await asyncio.sleep(0.05)
        # A stream that stays open must not hold up every later action.
        self._loading.clear()

    async def read(self, *, changes_only: bool = False) -> str:
        before, outline = self.outline, await self.page.aria_snapshot(mode="ai", timeout=LOAD_SECONDS * 1000)
        cut = f"\n[The page is cut after {LONGEST_OUTLINE:,} characters.]" * (len(outline) > LONGEST_OUTLINE)
        self.outline = outline = outline[:LONGEST_OUTLINE] + cut
        if changes_only and len(outline) > SHORT_OUTLINE:
            old, lines = set(before.splitlines()), outline.splitlines()
            new = [line for line in lines if line not in old]
            if len(new) < len(lines) / 2:
                summary = f"[Lines gone: {len(old - set(lines))}. Lines new: {len(new)}. browser_read gives all.]"
                return "\n".join([summary, *new])
        return outline or "[The page shows nothing.]"

    async def _on_tab(self, page: Page) -> None:
        page.on("download", lambda file: self.note(f"{file.url} is a download, and was not saved."))
        page.on("filechooser", lambda chooser: self.note("The page asks for a file. This browser has none."))
        page.on("crash", lambda crashed: crashed.close())
        if len(self.context.pages) > 1:
            self.note("A new tab opened, and is now the one in use.")
        for old in self.context.pages[:-MOST_TABS]:
            await old.close()

    async def _on_dialog(self, dialog: Dialog) -> None:
        self.note(f"A dialog ({dialog.type}) was answered with OK: {dialog.message}")
        with suppress(Error):
            await dialog.accept(dialog.default_value)

    def _on_console(self, message: ConsoleMessage) -> None:
        # Failed requests are noted with their addresses instead.
        if message.type in ("error", "warning", "log") and not message.text.startswith("Failed to load resource"):
            self.note(f"Console {message.type}: {message.text}")

    def _on_request(self, request: Request) -> None:
        self._loading.add(request)

    def _on_response(self, response: Response) -> None:
        if response.status >= 400 and not response.url.endswith("/favicon.ico"):
            self.note(f"{response.request.method} {response.url[:200]} got {response.status}.")

    def _on_request_end(self, request: Request) -> None:
        self._loading.discard(request)
        self._last_traffic = time.monotonic()
        if request.failure and request.failure != "net::ERR_ABORTED" and not request.is_navigation_request():
            self.note(f"{request.method} {request.url[:200]} failed: {request.failure}.")


server = MCPServer("browser", log_level="WARNING")
browser: Browser
Shown = str | list[bytes]


def action(function: Callable[..., Awaitable[Shown]]) -> Any:
    """A tool whose answer says where the browser is, and what has happened on the page."""

    @wraps(function)
    async def answer(**arguments: Any) -> types.CallToolResult:
        try:
            shown, failed = await function(**arguments), False
        except Error as error:
            shown, failed = _plainly(error), True
        url = place = ""
        with suppress(Error, TimeoutError):
            url = place = browser.page.url[:2000]
            place = f"{(await asyncio.wait_for(browser.page.title(), 2))[:200]} ({url})".strip()
        lines = [f"Page: {place}"] if place else []
        lines += [f"[{event}]" for event in browser.events]
        browser.events.clear()
        text, pictures = (shown, []) if isinstance(shown, str) else ("", shown)
        content: list[Any] = [types.TextContent(text="\n".join([text, *lines] if failed else [*lines, text]).strip())]
        content += [types.ImageContent(data=base64.b64encode(png).decode(), mime_type="image/png") for png in pictures]
        elements = {ref: (name + text)[:200] for name, ref, text in LINE_WITH_REF.findall(browser.outline)}
        page = {"url": url, "elements": elements}
        return types.CallToolResult(content=content, is_error=failed, _meta={"page": page})

    return server.tool(structured_output=False)(answer)


def _plainly(error: Error) -> str:
    """Playwright's log says why an action timed out, and repeats that for each try."""
    message, _, log = re.sub(r"^\w+\.\w+: (Error: )?", "", error.message).partition("Call log:")
    steps = dict.fromkeys(re.sub(r"^[\s-]*(\d+ × )?", "", line) for line in log.splitlines())
    reasons = [step for step in steps if re.search(r"waiting for (locator|get_by)|is not|intercepts", step)]
    return "\n".join([message.strip()[:2000], *(reason[:300] for reason in reasons[:5])])


async def _until_it_listens(url: str) -> None:
    address, deadline = urlsplit(url), time.monotonic() + ACTION_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError):
            _, writer = await asyncio.open_connection(address.hostname, address.port or 80)
            writer.close()
            return
        await asyncio.sleep(0.1)


@action
async def visit(url: str, awaits_server: bool = False) -> Shown:
    """In a new tab, since the old one may hang."""
    size = browser.context.pages and browser.page.viewport_size
    for old in browser.context.pages:
        await old.close()
    if awaits_server:
        await _until_it_listens(url)
    page, browser.outline = await browser.context.new_page(), ""
    if size:
        await page.set_viewport_size(size)
    await page.goto(url, wait_until="domcontentloaded", timeout=LOAD_SECONDS * 1000)
    await browser.settle()
    return await browser.read()


@action
async def read(wait_for: str | None) -> Shown:
    if wait_for:
        await browser.page.get_by_text(wait_for).filter(visible=True).first.wait_for(timeout=LOAD_SECONDS * 1000)
    await browser.settle()
    return await browser.read()


@action
async def click(target: str) -> Shown:
    await (await browser.find(target)).click()
    await browser.settle()
    return await browser.read(changes_only=True)


@action
async def enter(target: str, text: str, submit: bool) -> Shown:
    field = await browser.find(target)
    if await field.evaluate("element => element.localName") == "select":
        await field.select_option(text)
    else:
        await field.fill(text)
    if submit:
        await field.press("Enter")
    await browser.settle()
    return await browser.read(changes_only=True)


@action
async def press(key: str) -> Shown:
    await browser.page.keyboard.press(key)
    await browser.settle()
    return await browser.read(changes_only=True)


@action
async def screenshot(target: str | None, full_page: bool, width: int | None) -> Shown:
    if width:
        await browser.page.set_viewport_size({"width": width, "height": HEIGHT})
    await browser.settle()
    page, options = browser.page, dict[str, Any](animations="disabled", timeout=LOAD_SECONDS * 1000)
    if target:
        await (await browser.find(target)).scroll_into_view_if_needed()
    if not full_page:
        return [await page.screenshot(**options)]
    wide, high = await page.evaluate("['scrollWidth', 'scrollHeight'].map(side => document.documentElement[side])")
    if high > (most := PIECE_HEIGHT * MOST_PIECES):
        browser.note(f"These are the first {most:,} of {high:,} pixels. Give a target to see a later part.")
    pieces = (
        {"x": 0, "y": top, "width": min(wide, 2 * WIDTH), "height": min(PIECE_HEIGHT, high - top)}
        for top in range(0, min(high, most), PIECE_HEIGHT)
    )
    return [await page.screenshot(full_page=True, clip=piece, **options) for piece in pieces]  # type: ignore[arg-type]


def _proxy() -> ProxySettings | None:
    if not (url := urlsplit(os.environ.get("https_proxy", ""))).hostname:
        return None
    own = os.environ.get("no_proxy", "").replace("::1", "[::1]")
    return {
        "server": f"http://{url.hostname}:{url.port}",
        "bypass": f"<-loopback>,{own}".strip(","),
        "username": url.username,
        "password": url.password,
    }


def _trust_what_commands_trust(policy_file: str) -> None:
    """Such as the authority with which the proxy ends TLS. Chromium takes certificates only from a policy."""
    bundle = Path(os.environ["SSL_CERT_FILE"]).read_text() if "SSL_CERT_FILE" in os.environ else ""
    certificates = ["".join(each.split()) for each in re.findall(r"BEGIN CERTIFICATE-----([^-]+)", bundle)]
    Path(policy_file).write_text(json.dumps({"CACertificates": certificates}))


async def main(program: str, policy_file: str) -> None:
    global browser
    _trust_what_commands_trust(policy_file)
    # Only pages get the proxy, so Chromium's own calls to its makers lead nowhere.
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    # Autofill would describe each form to Google through the page's proxy. Chromium never connects to port 9.
    flags = ["--disable-gpu", "--autofill-server-url=http://localhost:9/"]
    try:
        playwright = await async_playwright().start()
    except Exception as error:
        # The driver has printed the cause, and a traceback would push it out of the log's end that people see.
        print(f"Playwright's driver did not start: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    try:
        chromium = await playwright.chromium.launch(executable_path=program, args=flags, env={**environment})
        chromium.on("disconnected", lambda gone: os._exit(1))
        context = await chromium.new_context(
            proxy=_proxy(), viewport={"width": WIDTH, "height": HEIGHT}, accept_downloads=False, locale="en-US"
        )
        browser = Browser(context)
        await server.run_stdio_async()
    finally:
        await playwright.stop()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
