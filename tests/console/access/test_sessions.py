"""How long a session lasts, what ends it, and which forms count as its own."""

import time

import pytest

from gatekeeper.console.access.sessions import SESSION_S
from gatekeeper.console.access.settings import SignInSettings
from tests.console.access.site import (
    KEY,
    LIVE,
    Site,
    is_signed_out,
    post,
    signed_in,
    title,
    visitor,
    with_cookie_of,
)

OTHER_SITE, EXPIRED = (403, "This form came from another site"), (403, "This form has expired")


@pytest.mark.parametrize(
    ("public_url", "name", "secure"),
    [(None, "gatekeeper-80", set()), ("https://localhost", "__Host-gatekeeper-443", {"Secure"})],
)
def test_the_cookie_is_kept_from_scripts_and_other_sites(provider, public_url, name, secure):
    answer = provider.sign_in_client(Site(provider.settings(public_url=public_url)).client(), "asha")

    value, *attributes = answer.headers["Set-Cookie"].split("; ")
    assert value.startswith(f"{name}=")
    assert set(attributes) == {"HttpOnly", "SameSite=Lax", "Path=/", *secure}


def test_a_session_ends_on_time_however_much_it_is_used(provider):
    site = Site(provider.settings())
    client = signed_in(provider, site, "asha")
    token = visitor(client)["token"]

    site.later_s = SESSION_S - 600
    polled = client.get("/", headers=LIVE)
    assert (polled.status_code, polled.headers.get("Set-Cookie")) == (200, None)
    assert client.post("/act", data={"csrf_token": token}).status_code == 200

    site.later_s = SESSION_S + 1
    assert is_signed_out(client)
    assert client.post("/act", data={"csrf_token": token}).status_code == 401
    assert len(site.done) == 1


def test_a_form_lasts_as_long_as_its_session(provider, monkeypatch):
    client = signed_in(provider, Site(provider.settings()), "asha")
    token, later_s = visitor(client)["token"], time.time() + SESSION_S - 600

    monkeypatch.setattr(time, "time", lambda: later_s)

    assert client.post("/act", data={"csrf_token": token}).status_code == 200


def test_signing_out_ends_a_copy_of_the_cookie_too_and_nobody_elses_session(provider):
    site = Site(provider.settings())
    client, colleague, later = (signed_in(provider, site, user) for user in ("asha", "ben", "vera"))
    copy = with_cookie_of(client, site)
    assert visitor(copy)["may_act"]

    post(client, "/-/sign-out")
    post(later, "/-/sign-out")

    assert is_signed_out(client)
    assert is_signed_out(copy)
    assert visitor(colleague)["may_act"]


def test_only_the_sessions_own_form_signs_out(provider):
    client = signed_in(provider, Site(provider.settings()), "asha")

    assert title(client.get("/-/sign-out")) == (200, "You are signed in")
    assert title(client.post("/-/sign-out")) == EXPIRED
    assert title(post(client, "/-/sign-out", {"Origin": "https://other.example"})) == OTHER_SITE
    assert visitor(client)["may_act"]


def test_signing_in_as_someone_else_ends_the_first_session(provider):
    site = Site(provider.settings())
    client = signed_in(provider, site, "asha")
    copy, token = with_cookie_of(client, site), visitor(client)["token"]

    provider.sign_in_client(client, "ben", "/-/sign-in")

    assert is_signed_out(copy)
    assert title(client.post("/act", data={"csrf_token": token})) == EXPIRED


@pytest.mark.parametrize(
    ("before", "after", "lasts"),
    [
        (KEY, {"session_key": KEY}, True),
        (KEY, {"session_key": KEY, "oidc_client_secret": "a new one"}, True),
        (None, {}, False),
        (KEY, {"session_key": KEY[::-1]}, False),
        (KEY, {"session_key": KEY, "operators": ("others",)}, False),
        (KEY, {"session_key": KEY, "viewers": ("others",)}, False),
        (KEY, {"session_key": KEY, "role_claim": "roles"}, False),
        (KEY, {"session_key": KEY, "oidc_client_id": "another-console"}, False),
    ],
)
def test_a_session_outlasts_a_restart_with_the_same_key_and_the_same_roles(provider, before, after, lasts):
    client = signed_in(provider, Site(provider.settings(session_key=before)), "asha")

    assert is_signed_out(with_cookie_of(client, Site(provider.settings(**after)))) is not lasts


def test_a_session_from_a_link_counts_for_nothing_once_sign_in_is_set_up(provider):
    site = Site(SignInSettings(session_key=KEY))
    client = site.client()
    client.get(site.access.link("http://localhost"))

    assert visitor(with_cookie_of(client, Site(SignInSettings(session_key=KEY))))["may_act"]
    assert is_signed_out(with_cookie_of(client, Site(provider.settings(session_key=KEY))))


def test_a_cookie_that_was_changed_is_no_session(provider):
    site = Site(provider.settings())
    viewer, operator = (signed_in(provider, site, user) for user in ("vera", "asha"))
    claims = operator.get_cookie("gatekeeper-80").value.rpartition(".")[0]
    signature = viewer.get_cookie("gatekeeper-80").value.rpartition(".")[2]

    viewer.set_cookie("gatekeeper-80", f"{claims}.{signature}")

    assert is_signed_out(viewer)


@pytest.mark.parametrize(
    ("headers", "is_own"),
    [
        ({}, True),
        ({"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "http://localhost:80"}, True),
        ({"Origin": "null", "Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "https://other.example"}, False),
        ({"Origin": "http://localhost:8888"}, False),
        ({"Origin": "http://localhost.other.example"}, False),
        ({"Origin": "http://localhost@other.example"}, False),
        ({"Origin": "http://localhost, http://other.example"}, False),
        ({"Origin": "http://[broken"}, False),
        ({"Origin": "null"}, False),
        ({"Origin": ""}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({"Origin": "http://localhost", "Sec-Fetch-Site": "same-site"}, False),
    ],
)
def test_a_form_from_another_site_is_refused_even_with_the_right_token(headers, is_own):
    site = Site()
    client = site.client()
    client.get(site.access.link("http://localhost"))

    answer = post(client, headers=headers)

    assert len(site.done) == is_own
    assert is_own or title(answer) == OTHER_SITE


@pytest.mark.parametrize(("origin", "status"), [("https://localhost:8443", 200), ("http://localhost", 403)])
def test_behind_a_proxy_a_form_comes_from_the_public_address(provider, origin, status):
    client = Site(provider.settings(public_url="https://localhost:8443")).client()
    provider.sign_in_client(client, "asha")

    assert post(client, headers={"Origin": origin}).status_code == status


def test_a_form_needs_the_token_of_its_own_session(provider):
    site = Site(provider.settings())
    client, colleague = signed_in(provider, site, "asha"), signed_in(provider, site, "ben")

    for form in ({}, {"csrf_token": "made up ₹"}, {"csrf_token": visitor(colleague)["token"]}):
        assert title(client.post("/act", data=form)) == EXPIRED
    assert site.done == []
