"""Filling in a page's form as a browser would, without one."""

from html.parser import HTMLParser

from django.test import Client


def client_of(user):
    client = Client()
    client.force_login(user)
    return client


class Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self.open, self.first_option = {}, None, False

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name, kind = given.get("name"), given.get("type")
        if tag == "input" and name and kind not in ("submit", "file") and (kind != "checkbox" or "checked" in given):
            self.values.setdefault(name, []).append(given.get("value", "on" if kind == "checkbox" else ""))
        elif tag in ("textarea", "select"):
            self.open, self.first_option = (tag, name), True
            self.values.setdefault(name, []).append("")
        elif tag == "option" and self.open and (self.first_option or "selected" in given):
            self.values[self.open[1]][-1], self.first_option = given.get("value"), False

    def handle_data(self, data):
        if self.open and self.open[0] == "textarea":
            self.values[self.open[1]][-1] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("textarea", "select"):
            self.open = None


def fields_of(response):
    """What the page's fields would send if nobody touched them."""
    assert response.status_code == 200
    fields = Fields()
    fields.feed(response.text)
    return fields.values


def submit(client, url, **typed):
    return client.post(url, fields_of(client.get(url)) | typed)
