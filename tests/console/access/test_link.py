"""The one-time link of a console on loopback, and what may be done without any sign-in."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from gatekeeper.console.access.settings import SignInSettings
from gatekeeper.http_server import serving
from gatekeeper.state.decisions import local_actor
from tests.console.access.site import LIVE, Site, post, title, visitor, with_cookie_of

BASE = "http://localhost/"
SPENT = (403, "This link no longer works")


def test_the_link_makes_an_operator_whose_name_is_only_claimed():
    site = Site()
    client = site.client()

    answer = client.get(site.access.link(BASE))

    assert (answer.status_code, answer.location) == (303, "/")
    seen = visitor(client)
    assert (seen["name"], seen["verified"], seen["via"]) == (local_actor().name, False, "one-time link")
    assert "name not verified" in client.get("/").text
    assert post(client).status_code == 200


def test_reading_needs_no_link_and_acting_says_where_to_find_it():
    site = Site()
    client = site.client()

    for path in ("/", "/records", "/visitor"):
        answer = client.get(path)
        assert (answer.status_code, answer.headers.get("Set-Cookie")) == (200, None)
    for answer in (client.get("/plan"), post(client)):
        assert title(answer) == (403, "Only an operator may do this")
        assert "link in the terminal" in answer.text
    assert site.done == []


def test_a_second_use_is_refused_and_a_new_link_is_shown():
    site = Site()
    link, first, second = site.access.link(BASE), site.client(), site.client()
    first.get(link)

    refused = second.get(link)

    assert title(refused) == SPENT
    assert "link in the terminal" in refused.text
    assert not visitor(second)["may_act"]
    assert "still signed in" in first.get(link).text
    [fresh] = site.links
    assert second.get(fresh).status_code == 303
    assert visitor(first)["may_act"]
    assert visitor(second)["may_act"]


def test_of_several_who_use_the_link_at_once_one_gets_in():
    site = Site()
    link = site.access.link(BASE)

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda _: site.client().get(link).status_code, range(8)))

    assert sorted(statuses) == [303] + [403] * 7


def test_neither_a_wrong_token_nor_a_preview_uses_the_link_up():
    site = Site()
    link, client = site.access.link(BASE), site.client()

    answers = [client.get(f"/-/sign-in{query}") for query in ("", "?token=", "?token=wrong", "?token=%E2%82%B9%FF")]
    answers += [
        client.head(link),
        client.get(link, headers={"Sec-Purpose": "prefetch"}),
        client.get(link, headers=LIVE),
    ]

    assert {answer.status_code for answer in answers} == {403}
    assert not visitor(client)["may_act"]
    assert client.get(link).status_code == 303


@pytest.mark.parametrize(("page", "lands"), [("/rides/drift.a1", "/rides/drift.a1"), ("//other.example", "/")])
def test_a_link_may_lead_to_a_page_of_the_console(page, lands):
    site = Site()

    assert site.client().get(site.access.link(BASE, page)).location == lands


def test_signing_out_ends_the_session_that_a_link_gave():
    site = Site()
    client = site.client()
    client.get(site.access.link(BASE))
    copy = with_cookie_of(client, site)

    assert "link in the terminal" in client.get(post(client, "/-/sign-out").location).text

    assert not visitor(client)["may_act"]
    assert not visitor(copy)["may_act"]


def test_whoever_is_passed_on_to_loopback_from_another_address_only_reads():
    site = Site()
    client, outside = site.client(), "http://192.0.2.7"

    assert client.get(site.access.link(outside)).status_code == 403
    assert client.get(f"{outside}/").status_code == 200
    assert title(client.get(f"{outside}/records")) == (403, "Records need sign-in")


def test_two_consoles_on_one_host_keep_their_sessions():
    sites, browser = [Site(), Site()], requests.Session()

    with serving(sites[0].app, "127.0.0.1", 0) as one, serving(sites[1].app, "127.0.0.1", 0) as two, browser:
        urls = [f"http://127.0.0.1:{port}" for port in (one, two)]
        for site, url in zip(sites, urls, strict=True):
            assert browser.get(site.access.link(url)).url == f"{url}/"

        assert [browser.get(f"{url}/visitor").json()["may_act"] for url in urls] == [True, True]


@pytest.mark.parametrize(
    ("host", "names", "public_url", "is_alone"),
    [
        ("127.0.0.1", (), None, True),
        ("127.0.0.9", ("localhost", "gate.localhost"), None, True),
        ("::1", (), "http://localhost:8080", True),
        ("LOCALHOST", (), None, True),
        ("0.0.0.0", (), None, False),
        ("::", (), None, False),
        ("127.0.0.1.example", (), None, False),
        ("127.0.0.1", ("gate.example",), None, False),
        ("127.0.0.1", (), "https://gate.example", False),
    ],
)
def test_without_sign_in_only_loopback_alone_may_search(host, names, public_url, is_alone):
    site = Site(SignInSettings(public_url=public_url), host, names, actions=False)
    client = site.client()

    assert client.get("/").status_code == 200
    assert client.get("/records").status_code == (200 if is_alone else 403)
    assert (site.access.warning is None) is is_alone
    assert re.search("read-only.*--actions", client.get("/plan").text)
