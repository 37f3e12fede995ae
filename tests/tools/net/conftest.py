"""Every connection in these tests goes to a loopback server that the test started."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.tools.calling import new_context
from tools.net import guard
from tools.policy.rules import Policy


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(SimpleNamespace(method=self.command, headers=self.headers, body=content))
        status, headers, body = self.server.pages.get(self.path, (200, {}, b"hello"))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture
def start_site():
    sites = []

    def start(tls=None):
        site = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        site.pages, site.seen, site.entry = {}, [], f"127.0.0.1:{site.server_port}"
        site.url = f"http://{site.entry}"
        threading.Thread(target=site.serve_forever, args=[0.005], daemon=True).start()
        sites.append(site)
        return site

    yield start
    for site in sites:
        site.shutdown()
        site.server_close()


@pytest.fixture
def site(start_site):
    return start_site()


@pytest.fixture
def context(tmp_path, site):
    return new_context(tmp_path, policy=Policy(allowed_domains=(site.entry,)))


@pytest.fixture
def lookups(monkeypatch):
    """Every name leads to loopback, and no name server is asked."""
    asked = []

    async def resolve(host, port):
        asked.append(host)
        return ["127.0.0.1"]

    monkeypatch.setattr(guard, "resolve", resolve)
    return asked
