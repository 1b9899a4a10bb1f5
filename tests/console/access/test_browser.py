"""Signing in and out in Chromium, which alone applies the rules for cookies, origins and the pages' policy."""

from flask import Flask

from gatekeeper.http_server import serving
from tests.console.access.site import Site

WIDER_THAN_THE_SCREEN = "document.documentElement.scrollWidth > innerWidth"


def test_one_follows_an_alerts_link_signs_in_and_signs_out(browser, provider):
    provider.add_user("f81d4fae-7dec-11d0-a765-00a0c91e6bf6", groups=["operators"], preferred_username="<i>cfo</i>")
    with serving(Site(provider.settings()).app, "127.0.0.1", 0) as port:
        url = f"http://127.0.0.1:{port}/rides/drift-fare?since=2h"

        provider.sign_in_browser(browser, url, "f81d4fae-7dec-11d0-a765-00a0c91e6bf6", width=390)

        assert browser.value("location.href") == url
        assert browser.texts("#account > span") == [
            "Signed in as f81d4fae-7dec-11d0-a765-00a0c91e6bf6 (self-named <i>cfo</i>)",
            "operator",
        ]
        assert browser.value("document.cookie") == ""
        assert not browser.value(WIDER_THAN_THE_SCREEN)

        browser.follow("#account button")
        assert browser.texts("h1, #account") == ["You are signed out"]
        assert browser.complaints == []

        browser.follow(".way-on a")
        assert browser.value("location.origin") == provider.issuer


def test_a_page_on_another_port_cannot_send_a_form_even_with_its_token(browser):
    site, neighbour = Site(), Flask(__name__)
    with serving(site.app, "127.0.0.1", 0) as port:
        url = f"http://127.0.0.1:{port}"
        browser.open(site.access.link(url))
        assert browser.value("location.href") == f"{url}/"
        token = browser.value("document.querySelector('[name=csrf_token]').value")
        form = f'<form method="post" action="{url}/act"><input name="csrf_token" value="{token}"><button></form>'
        neighbour.add_url_rule("/", "form", lambda: form)

        with serving(neighbour, "127.0.0.1", 0) as other_port:
            browser.open(f"http://127.0.0.1:{other_port}/")
            browser.follow("button")

        assert browser.texts("h1") == ["This form came from another site"]
        assert site.done == []
