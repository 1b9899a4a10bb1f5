"""Names from a proxy count only from its own address, and only when they cannot be read in two ways."""

import json
import socket
from http.client import HTTPConnection

import pytest

from gatekeeper.console.access.settings import SignInSettings
from gatekeeper.http_server import serving
from tests.console.access.site import LIVE, Site, post, title, visitor

USER, GROUPS, PROXY = "X-Forwarded-User", "X-Forwarded-Groups", "127.0.0.2"
ASHA = [(USER, "asha"), (GROUPS, "analysts, operators")]


def settings(**changes):
    return SignInSettings(**{"trusted_proxies": (PROXY,), "operators": ("operators",), **changes})


def through_proxy(site, user, groups=None):
    client = site.client()
    client.environ_base |= {"REMOTE_ADDR": PROXY, "HTTP_X_FORWARDED_USER": user}
    if groups is not None:
        client.environ_base["HTTP_X_FORWARDED_GROUPS"] = groups
    return client


def fetch(port, source, headers, server="127.0.0.1"):
    """The status, and the visitor if there is one, of a real request from the address `source`."""
    connection = HTTPConnection(server, port, timeout=30, source_address=(source, 0))
    connection.putrequest("GET", "/visitor")
    for name, value in headers:
        connection.putheader(name, value)
    connection.endheaders()
    answer = connection.getresponse()
    body = answer.read()
    connection.close()
    return answer.status, json.loads(body) if answer.status == 200 else None


@pytest.fixture(scope="module")
def port():
    with socket.socket() as probe:
        try:
            probe.bind((PROXY, 0))
        except OSError:
            pytest.skip(f"needs {PROXY} on the loopback interface")
    with serving(Site(settings()).app, "127.0.0.1", 0) as number:
        yield number


def test_the_proxy_names_a_verified_operator(port):
    status, seen = fetch(port, PROXY, ASHA)

    assert status == 200
    assert (seen["name"], seen["verified"], seen["via"], seen["may_act"]) == ("asha", True, "proxy", True)


@pytest.mark.parametrize("source", ["127.0.0.1", "127.0.0.3", "127.0.0.22"])
def test_the_same_headers_from_another_address_count_for_nothing(port, source):
    claims = [("X-Forwarded-For", PROXY), ("Forwarded", f"for={PROXY}"), ("X-Real-IP", PROXY), ("Remote-Addr", PROXY)]

    assert fetch(port, source, [*ASHA, *claims]) == (403, None)


@pytest.mark.parametrize(
    "headers",
    [
        [],
        [(USER, "")],
        [(USER, "vera"), (USER, "asha")],
        [(USER, ""), (USER, "asha")],
        [(USER, "vera,asha")],
        [("X_Forwarded_User", "asha")],
        [(USER, "asha\u202e".encode())],
        [(USER, "\u00a0".encode())],
        [(USER, "a" * 257)],
    ],
)
def test_anything_but_one_plain_name_signs_nobody_in(port, headers):
    assert fetch(port, PROXY, [*headers, (GROUPS, "operators")]) == (401, None)


def test_headers_with_underscores_add_nothing_to_the_proxys(port):
    _, seen = fetch(port, PROXY, [(USER, "vera"), ("X_Forwarded_User", "asha"), ("X_Forwarded_Groups", "operators")])

    assert (seen["name"], seen["may_act"]) == ("vera", False)


@pytest.mark.parametrize(("name", "encoding"), [("Niccolò Nicolà", "utf-8"), ("आशा", "utf-8"), ("Zoë", "latin-1")])
def test_a_name_need_not_be_ascii(port, name, encoding):
    assert fetch(port, PROXY, [(USER, name.encode(encoding))])[1]["name"] == name


@pytest.mark.parametrize(
    ("trusted", "peer", "is_trusted"),
    [
        ("10.1.0.0/16", "10.1.200.3", True),
        ("10.1.0.0/16", "10.2.0.1", False),
        ("10.1.0.0/16", "::ffff:10.1.0.9", True),
        ("::ffff:10.1.0.0/112", "10.1.0.9", True),
        ("::ffff:10.1.0.9", "::ffff:10.1.0.8", False),
        ("fd00::/64", "fd00::7", True),
        ("fd00::/64", "fd01::7", False),
        ("fe80::7", "fe80::7%eth0", True),
        ("::1", "0.0.0.1", False),
        ("127.0.0.1", "localhost", False),
    ],
)
def test_a_peer_is_matched_by_its_address_in_either_family(trusted, peer, is_trusted):
    client = Site(settings(trusted_proxies=(trusted,))).client()

    answer = client.get("/", headers=ASHA, environ_overrides={"REMOTE_ADDR": peer})

    assert answer.status_code == (200 if is_trusted else 403)


@pytest.mark.parametrize(
    ("groups_header", "user", "groups", "may_act"),
    [
        (None, "vera", "analysts,operators", True),
        (None, "vera", "operators-to-be, Operators, not operators", False),
        (None, "asha", None, True),
        (None, "asha", "", False),
        (None, "asha", "analysts", False),
        (GROUPS, "asha", None, False),
        ("X-Teams", "vera", "operators", False),
        ("none", "asha", "analysts", True),
        ("none", "vera", "asha, operators", False),
    ],
)
def test_operators_are_groups_or_without_groups_users(groups_header, user, groups, may_act):
    site = Site(settings(operators=("operators", "asha"), groups_header=groups_header))

    assert visitor(through_proxy(site, user, groups))["may_act"] is may_act


def test_a_viewer_may_not_act_and_an_outsider_may_not_read():
    site = Site(settings(viewers=("analysts",)))

    assert title(post(through_proxy(site, "vera", "analysts"))) == (403, "Only an operator may do this")
    assert title(through_proxy(site, "otto", "sales").get("/")) == (403, "You may not read this console")
    assert site.done == []


def test_a_user_is_one_person_in_any_case_of_letters():
    site = Site(settings())

    subjects = [visitor(through_proxy(site, name))["subject"] for name in ("asha", "ASHA", "ben")]

    assert subjects[0] == subjects[1] != subjects[2]


def test_a_form_needs_a_token_that_was_given_to_the_same_user():
    site = Site(settings())
    client = through_proxy(site, "asha", "operators")
    token = visitor(client)["token"]

    assert title(client.post("/act")) == (403, "This form has expired")
    assert title(post(client, headers={"Origin": "https://other.example"}))[0] == 403
    assert client.post("/act", data={"csrf_token": token}).status_code == 200
    client.environ_base["HTTP_X_FORWARDED_USER"] = "ben"
    assert title(client.post("/act", data={"csrf_token": token})) == (403, "This form has expired")
    assert site.done == ["asha"]


def test_the_cookie_alone_signs_nobody_in():
    client = through_proxy(Site(settings()), "asha", "operators")
    token = visitor(client)["token"]

    del client.environ_base["HTTP_X_FORWARDED_USER"]

    assert client.post("/act", data={"csrf_token": token}).status_code == 401
    assert client.get("/", headers=LIVE).status_code == 401


def test_the_header_names_the_user_as_text_and_leaves_signing_out_to_the_proxy():
    text = through_proxy(Site(settings()), "<b>asha</b>", "operators").get("/").text

    assert "&lt;b&gt;asha&lt;/b&gt;" in text
    assert '<span class="badge">operator</span>' in text
    assert "/-/sign-out" not in text


def test_without_the_flag_the_headers_mean_nothing():
    assert visitor(through_proxy(Site(), "asha", "operators"))["name"] == ""
