"""Every route and socket, with every role and with none. A new route is refused to all until it is listed here."""

import re
import threading
from contextlib import suppress

import pytest
from django.conf import settings
from django.db import connection
from django.test import Client
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from agents.actions.people import issue_token
from agents.actions.team import invite, save_group
from krebs_site import routing
from krebs_site.api.schema import description
from tests.support.forms import Fields
from tests.support.routes import PRIVATE, address_of, furnish, patterns_of, site_routes

PUBLIC = {"healthz", "sign-in/", "sign-in/ID/", "admin/login/"}
WRITE = re.compile(r"""\s*(INSERT INTO|UPDATE|DELETE FROM) (?!"django_session|"agents_apitoken" SET)""")

# What each role may change, or ask by POST.
ANYONE = "account/mail/ account/tokens/ api/v1/tokens/ sign-out/ admin/logout/"
READER = "api/v1/agents/ID/explain/ api/v1/agents/ID/policy/replay/"
OPERATOR = """
    agents/ID/start/ agents/ID/pause/ agents/ID/resume/ agents/ID/stop/
    runs/ID/say/ runs/ID/rate/ runs/ID/calls/ID/rate/ runs/ID/undo/ sessions/ID/change/ sessions/ID/continue/
    memories/ID/sync/ memories/ID/experiences/ID/forget/
    schedules/new/ schedules/ID/change/ schedules/ID/run/ schedules/ID/switch/ schedules/ID/delete/
    api/v1/agents/ID/calls/ api/v1/agents/ID/pause/ api/v1/agents/ID/resume/ api/v1/agents/ID/stop/
    api/v1/runs/ api/v1/runs/ID/messages/ api/v1/runs/ID/rate/ api/v1/runs/ID/undo/ api/v1/sessions/ID/
    api/v1/executions/ID/rate/ api/v1/executions/ID/undo/ api/v1/memories/ID/sync/ api/v1/experiences/ID/
    api/v1/schedules/ api/v1/schedules/ID/ api/v1/schedules/ID/run/ v1/chat/completions/?
"""
APPROVER = """
    inbox/ID/decide/ agents/ID/policy/rules/ID/revoke/ api/v1/remembered-rules/ID/
    api/v1/confirmations/ID/approve/ api/v1/confirmations/ID/deny/ api/v1/confirmations/ID/rehearse/
"""
AUDITOR = "audit/verify/ api/v1/baseline/replay/"
MAY = {
    "stranger": [ANYONE],
    "viewer": [ANYONE, READER],
    "operator": [ANYONE, READER, OPERATOR],
    "approver": [ANYONE, READER, APPROVER],
    "auditor": [ANYONE, READER, AUDITOR],
}
FOR_AUDITORS = ("admin/", "audit/", "api/v1/audit/", "metrics")
FOR_ADMINISTRATORS = ("people/", "models/providers/", "api/v1/people/", "api/v1/groups/", "api/v1/providers/")


class Wrote(BaseException):
    """Stops a request at its first write, so that every route finds things as they were."""


def stop_writes(execute, sql, *arguments):
    if WRITE.match(sql) and threading.current_thread() is threading.main_thread():
        raise Wrote
    return execute(sql, *arguments)


@pytest.fixture
def site(admin, make_agent, perform):
    agents, ids = furnish(admin, make_agent, perform)

    def person(role):
        if role in ("nobody", "administrator"):
            return None if role == "nobody" else admin
        user, _ = invite(admin, role, auditor=role == "auditor")
        if role in ("viewer", "operator", "approver"):
            save_group(admin, user.groups.model(), name=role, members=[user], **{role: agents})
        return user

    return person, ids


def values_for(ids):
    texts = dict.fromkeys(("name", "task", "text", "content", "title", "username", "q", "lesson"), "New")
    return texts | {
        **{name: ids[name] for name in ("agent", "digest")},
        **{"model": "anthropic/claude-sonnet-5-5", "cron": "0 3 * * *", "path": "a.txt", "tool": "file.list"},
        **{"amount": "0.01", "input": "1", "output": "1", "rating": 5, "limit": 3, "reason": "manual"},
        **{"decision": "approve", "email": "new@example.com", "list": "forbidden_tools", "pattern": "net.*"},
    }


class Walker:
    def __init__(self, user, ids):
        self.user, self.values = user, values_for(ids)
        self.client = Client(headers={"Authorization": f"Bearer {issue_token(user, 'Walk')}"} if user else {})
        self.description = description()
        self.sign_in()

    def sign_in(self):
        if self.user:
            self.client.force_login(self.user)

    def body_for(self, name, method):
        """Those of the values that the operation takes."""
        for path, operations in self.description["paths"].items():
            if re.sub(r"{\w+}", "ID", path[1:]) == name and (body := operations[method].get("requestBody")):
                shape = next(iter(body["content"].values()))["schema"]["$ref"].rpartition("/")[2]
                taken = self.description["components"]["schemas"][shape].get("properties", {})
                return {key: value for key, value in self.values.items() if key in taken}
        return (
            {"model": self.values["agent"], "messages": [{"role": "user", "content": "Hi"}]} if "chat" in name else {}
        )

    def send(self, method, address, *body, **options):
        """None when the request was stopped at a write."""
        with suppress(Wrote), connection.execute_wrapper(stop_writes):
            answer = getattr(self.client, method)(address, *body, **options)
            assert answer.status_code < 500 or address == "/healthz", (method, address)
            answer.shown = (b"".join(answer) if answer.streaming else answer.content).decode(errors="replace")
            return answer
        return None

    def walk(self, name, address, view):
        """The answer to a GET, and those to each way of changing something."""
        read = self.send("get", address, {"path": "a.txt", "q": "note"} if "/inbox/" not in address else {})
        assert read is not None, f"A GET of {address} writes."
        if hasattr(view, "cls"):
            methods = getattr(view, "actions", None) or dir(view.cls)
            changes = [
                self.send(method, address, self.body_for(name, method), content_type="application/json")
                for method in ("post", "put", "patch", "delete")
                if method in methods
            ]
        else:
            form = Fields()
            form.feed(read.shown)
            changes = [self.send("post", address, form.values | self.values)]
        if "out/" in name:
            self.sign_in()
        return read, changes


def is_accepted(answer, name):
    if answer is None or name.endswith("out/"):
        return True
    if name.startswith("admin/"):
        return False  # It redirects for many reasons, and each of its changes is a write.
    if answer.status_code == 302:
        return "/sign-in/" not in answer.url
    return answer.status_code in (201, 202, 204) or (answer.status_code == 200 and name.startswith("api/v1/"))


def test_nothing_answers_nobody(site):
    _, ids = site
    walker = Walker(None, ids)
    for name, address, view in site_routes(ids):
        read, changes = walker.walk(name, address, view)
        if name not in PUBLIC:
            for answer in (read, *changes):
                assert answer.status_code == 401 or re.match("/sign-in/|/admin/", answer.get("Location", "")), name


@pytest.mark.parametrize("role", [*MAY, "administrator"])
def test_each_role_reads_and_changes_only_its_own(site, role):
    person, ids = site
    walker, accepted, readable = Walker(person(role), ids), set(), set()
    for name, address, view in site_routes(ids):
        if name in PUBLIC:
            continue
        read, changes = walker.walk(name, address, view)
        if any(is_accepted(answer, name) for answer in changes):
            accepted.add(name)
        if read.status_code == 200:
            readable.add(name)
        if role == "stranger":
            assert not any(PRIVATE in answer.shown for answer in (read, *changes) if answer is not None), name

    if role == "administrator":
        assert accepted >= set(" ".join([OPERATOR, APPROVER, AUDITOR]).split())
        return
    assert accepted == set(" ".join(MAY[role]).split())
    assert not [name for name in readable if name.startswith(FOR_ADMINISTRATORS)]
    assert any(name.startswith(FOR_AUDITORS) for name in readable) == (role == "auditor")
    assert ({"runs/ID/", "api/v1/runs/ID/", "inbox/ID/"} <= readable) == (role != "stranger")


def test_each_socket_opens_only_to_those_who_may_watch(site, site_url):
    person, ids = site
    patterns = [pattern for pattern, _ in patterns_of(routing.websocket_urlpatterns) if pattern]
    assert len(patterns) >= 3

    for role in ("nobody", *MAY, "administrator"):
        user, client, headers = person(role), Client(), {}
        if user:
            client.force_login(user)
            cookie = f"{settings.SESSION_COOKIE_NAME}={client.cookies[settings.SESSION_COOKIE_NAME].value}"
            headers = {"Cookie": cookie, "Authorization": f"Bearer {issue_token(user, 'Walk')}"}
        for pattern in patterns:
            try:
                address = f"ws{site_url[4:]}{address_of(pattern, ids)}"
                with connect(address, origin=site_url, additional_headers=headers, proxy=None):
                    opened = True
            except InvalidStatus:
                opened = False
            assert opened == (role != "nobody" and (role != "stranger" or "run" not in pattern)), (role, pattern)
