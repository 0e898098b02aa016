"""Read the web UI over HTTP, start the real `nmem ui`, and a Chromium that calls nobody."""

import os
from contextlib import contextmanager
from html.parser import HTMLParser
from types import SimpleNamespace

from tests.support import hosts

TOKEN = "the-token"
HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)></textarea>\"'&amp; {{ 7 * 7 }}"

_VOID = ("img", "input", "link", "meta")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


class Page(HTMLParser):
    """A response, as its elements and the words that a person reads."""

    def __init__(self, response):
        super().__init__()
        self.status, self.html = response.status_code, response.text
        self.elements, self._open = [], []
        self.feed(response.text)
        self.text = " ".join(self.all("main")[0].text.split())

    def handle_starttag(self, tag, attributes):
        self.elements.append(SimpleNamespace(tag=tag, attributes=dict(attributes), text=""))
        if tag not in _VOID:
            self._open.append(self.elements[-1])

    def handle_endtag(self, tag):
        assert self._open.pop().tag == tag

    def handle_data(self, data):
        for element in self._open:
            element.text += data

    def all(self, tag, css_class=None):
        found = [each for each in self.elements if each.tag == tag]
        return [e for e in found if css_class in (None, *e.attributes.get("class", "").split())]

    def listed(self):
        return [link.text for link in self.all("a", "text")]

    def link(self, words):
        return next((each.attributes["href"] for each in self.all("a") if words in each.text), None)


class Reader:
    """Someone who has the token."""

    def __init__(self, client):
        self._client = client

    def get(self, path, /, **parameters):
        return Page(self._client.get(path, params={**parameters, "token": TOKEN}))

    def post(self, path, memory=None, **form):
        parameters = {"id": memory.id if memory else "", "token": TOKEN}
        return Page(self._client.post(path, params=parameters, data=form))

    def follow(self, page, words):
        return Page(self._client.get(page.link(words)))


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=hosts.program("chromium"),
            chromium_sandbox=os.geteuid() != 0,  # The sandbox refuses to run as root.
            args=_QUIET,
        )
        yield browser
        browser.close()
