"""The script that keeps a page up to date, in Chromium, on pages that the test changes."""

import random
from contextlib import ExitStack
from importlib.resources import files

import pytest
from flask import Flask, Response

from gatekeeper.http_server import serving
from tests.support.waiting import wait_until

SCRIPT = files("gatekeeper.console").joinpath("templates/live.js").read_text()


class Site:
    def __init__(self, browser):
        self.browser, self.body, self.status, self.stack = browser, "", 200, ExitStack()
        self.app = Flask(__name__)
        self.app.add_url_rule("/", "page", self._page)
        self.port = 0

    def start(self):
        self.port = self.stack.enter_context(serving(self.app, "127.0.0.1", self.port))

    def open(self, body):
        self.body = body
        self.browser.open(f"http://127.0.0.1:{self.port}/")

    def change(self, body):
        """A page also updates when its tab is shown again, which saves waiting for its timer."""
        mark = str(random.random())
        self.body = f"{body}<i id='mark'>{mark}</i>"
        wait_until(lambda: self.update() and self.browser.texts("#mark") == [mark])

    def update(self):
        return self.browser.value("document.dispatchEvent(new Event('visibilitychange'))")

    def _page(self):
        live = "data-live" if self.status == 200 else ""
        return Response(
            f"<!doctype html><html {live}><script type=module>{SCRIPT}</script><body>{self.body}", self.status
        )


@pytest.fixture
def site(browser):
    site = Site(browser)
    with site.stack:
        site.start()
        yield site
        browser.open("about:blank")


def test_an_update_keeps_what_the_reader_typed_unfolded_focused_and_scrolled_to(site, browser):
    def body(count, notice=""):
        form = f"<input type=hidden name=digest value={count}><textarea name=note></textarea>"
        lines = "<p>line</p>" * 200
        details = f"<details id=d><summary>s</summary>{count}</details>"
        return f"{notice}<b id=count>{count}</b>{details}{lines}<form id=f>{form}</form>"

    site.open(body(1))
    browser.value("document.querySelector('details').open = true; document.querySelector('textarea').focus()")
    browser.call("Input.insertText", text="half a sent")
    top = browser.value("document.querySelector('textarea').getBoundingClientRect().top")

    site.change(body(2, "<p id=notice>Something new above</p>"))
    browser.call("Input.insertText", text="ence")

    assert browser.texts("#notice, #count, details") == ["Something new above", "2", "s2"]
    assert browser.each("details", "e.open") == [True]
    assert browser.each("input, textarea", "e.value") == ["2", "half a sentence"]
    assert browser.value("document.activeElement.getBoundingClientRect().top") == pytest.approx(top, abs=1)


def test_rows_end_as_the_server_has_them_and_the_focused_one_keeps_its_focus(site, browser):
    chance = random.Random(1)

    def rows():
        ids = chance.sample(range(1, 9), chance.randrange(8))
        parts = [f'<li id="r{n}"><a href="#{n}">{chance.random()}</a></li>' for n in (0, *ids)]
        parts += chance.choices(["<li>plain</li>", " ", "<li><b>bold</b></li>"], k=chance.randrange(4))
        return "".join(chance.sample(parts, len(parts)))

    site.open(f"<ul id=rows>{rows()}</ul>")
    browser.value("document.querySelector('#r0 a').focus()")
    for _ in range(25):
        wanted = rows()
        site.change(f"<ul id=rows>{wanted}</ul>")
        assert browser.each("#rows", "e.innerHTML") == [wanted]
        assert browser.value("document.activeElement.hash") == "#0"


def test_a_page_says_when_it_is_stale_and_stops_saying_so(site, browser):
    def stale():
        site.update()
        return "".join(browser.texts("html.stale #stale"))

    site.open("<h1>Figures</h1>")
    site.status = 401
    wait_until(lambda: "you are signed out" in stale())
    site.status = 500
    wait_until(lambda: "cannot make it" in stale())
    site.stack.close()
    wait_until(lambda: "the console does not answer" in stale())
    assert browser.texts("h1") == ["Figures"]

    site.status = 200
    site.start()
    wait_until(lambda: not stale())
    assert browser.each("#stale, .stale", "e.tagName") == []
