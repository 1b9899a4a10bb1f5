"""Signing in at a real OpenID provider: who gets which role and name, and what is refused."""

import hashlib
import re
import socket
from base64 import urlsafe_b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from flask import Response

from gatekeeper.console.access.openid import MOST_AT_ONCE
from tests.console.access.site import LIVE, Site, is_signed_out, post, signed_in, title, visitor, way_on
from tests.servers.oidc import CLIENT_SECRET, OpenIdProvider

DISCOVERY, TOKEN = "/.well-known/openid-configuration", "/oauth2/token"
NOT_ACCEPTED = (502, "The provider's answer was not accepted")
NO_ANSWER = (502, "The sign-in provider does not answer")


def parameters(url):
    return dict(parse_qsl(urlsplit(url).query))


def with_parameters(url, **changes):
    return urlsplit(url)._replace(query=urlencode(parameters(url) | changes)).geturl()


def test_an_operator_acts_under_a_verified_name(provider):
    site = Site(provider.settings())
    client = signed_in(provider, site, "asha")

    assert client.get("/plan").json == {
        "name": "asha@example.com",
        "subject": f"{provider.issuer}#asha",
        "verified": True,
        "via": "OpenID Connect",
        "may_search": True,
        "may_act": True,
    }
    assert post(client).status_code == 200
    assert site.done == ["asha@example.com"]
    assert [(line["event"], line["name"], line["role"]) for line in site.log] == [
        ("signed_in", "asha@example.com", "operator")
    ]


def test_a_viewer_reads_and_searches_and_may_not_act(provider):
    site = Site(provider.settings())
    client = signed_in(provider, site, "vera")

    assert (client.get("/").status_code, client.get("/records").status_code) == (200, 200)
    for answer in (client.get("/plan"), post(client)):
        assert title(answer) == (403, "Only an operator may do this")
        assert "vera@example.com, a viewer" in answer.text
    assert site.done == []


def test_with_viewers_named_anyone_else_reads_nothing_and_can_sign_out(provider):
    site = Site(provider.settings(viewers=("analysts",)))
    provider.add_user("otto", groups=["sales"])
    outsider = signed_in(provider, site, "otto")

    for path in ("/", "/records", "/plan", "/no-such-page"):
        assert title(outsider.get(path)) == (403, "You may not read this console")
    token = re.search('name="csrf_token" value="(.*?)"', outsider.get("/").text)[1]
    assert outsider.post("/-/sign-out", data={"csrf_token": token}).status_code == 303
    assert is_signed_out(outsider)
    assert [visitor(signed_in(provider, site, user))["may_act"] for user in ("vera", "asha")] == [False, True]


def test_without_actions_an_operator_only_reads_and_signs_out(provider):
    client = signed_in(provider, Site(provider.settings(), actions=False), "asha")

    assert not visitor(client)["may_act"]
    assert title(post(client)) == (405, "The console is read-only")
    assert post(client, "/-/sign-out").status_code == 303
    assert is_signed_out(client)


def test_someone_who_is_signed_out_gets_only_the_probe(provider):
    site = Site(provider.settings())
    client = site.client()

    assert client.get("/-/healthy").text == "ok\n"
    for path in ("/", "/records", "/plan", "/no-such-page", "/-/healthy/../../records"):
        assert client.get(path).location.startswith("/-/sign-in?next=")
    refused = client.post("/act", headers={"Referer": "http://localhost/rides/plan?id=7"})
    assert title(refused) == (401, "Sign in to go on")
    assert parameters(way_on(refused)) == {"next": "/rides/plan?id=7"}
    assert site.done == []


@pytest.mark.parametrize("path", ["/rides/x", "/-/sign-in", "/-/callback?state=x"])
def test_a_background_fetch_gets_401_and_begins_no_sign_in(provider, path):
    answer = Site(provider.settings()).client().get(path, headers=LIVE)

    assert answer.status_code == 401
    assert "Set-Cookie" not in answer.headers
    assert provider.requests == []


def test_a_search_after_the_session_ended_gets_a_link_since_a_form_may_not_lead_to_the_provider(provider):
    answer = Site(provider.settings()).client().get("/records?key=7", headers={"Referer": "http://localhost/records"})

    assert answer.status_code == 401
    assert parameters(way_on(answer)) == {"next": "/records?key=7"}


@pytest.mark.parametrize("page", ["/rides/drift-fare.a1b2", "/records?key=a%26b+c&field=%E2%82%B9", "/rides/a%3Fb%20c"])
def test_after_signing_in_one_lands_on_the_page_that_was_asked_for(provider, page):
    assert provider.sign_in_client(Site(provider.settings()).client(), "vera", page).location == page


def test_a_link_cannot_lead_to_another_site_after_signing_in(provider):
    client = Site(provider.settings()).client()

    assert provider.sign_in_client(client, "vera", "/-/sign-in?next=//other.example/").location == "/"


def test_two_tabs_sign_in_at_once_and_the_first_keeps_its_forms(provider):
    client = Site(provider.settings()).client()
    first, second = (provider.form_url(client, page) for page in ("/rides/one", "/rides/two"))

    assert client.get(provider.authorize(first, "asha")).location == "/rides/one"
    token = visitor(client)["token"]
    assert client.get(provider.authorize(second, "asha")).location == "/rides/two"
    assert client.post("/act", data={"csrf_token": token}).status_code == 200


def test_the_cookie_stays_within_what_browsers_keep(provider):
    client = Site(provider.settings()).client()
    provider.add_user("busy", groups=[*(hashlib.sha256(b"%d" % n).hexdigest() for n in range(300)), "operators"])
    for n in range(8):
        provider.form_url(
            client, "/records?key=" + urlsafe_b64encode(hashlib.shake_128(b"%d" % n).digest(288)).decode()
        )
        assert len(client.get_cookie("gatekeeper-80").value) < 4000

    provider.sign_in_client(client, "busy")

    assert visitor(client)["may_act"]
    assert len(client.get_cookie("gatekeeper-80").value) < 4000


def test_the_code_is_tied_to_this_browser_by_pkce(provider):
    client = Site(provider.settings(oidc_scopes=("phone", "openid"))).client()
    url = provider.form_url(client)

    client.get(provider.authorize(url, "asha"))

    asked, verifier = parameters(url), dict(provider.requests)[TOKEN]["code_verifier"]
    digest = urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    assert (asked["code_challenge_method"], asked["code_challenge"]) == ("S256", digest)
    assert (asked["response_type"], asked["scope"]) == ("code", "openid profile email phone")


def test_a_callback_counts_only_once_and_in_the_browser_that_began_it(provider):
    site = Site(provider.settings())
    client, other = site.client(), site.client()
    callback = provider.authorize(provider.form_url(client), "asha")
    provider.form_url(other)
    unfinished = (400, "This sign-in cannot be finished")

    assert title(other.get(callback)) == unfinished
    assert title(client.get(with_parameters(callback, state="another"))) == unfinished
    assert title(client.get("/-/callback")) == unfinished
    assert is_signed_out(client)
    assert is_signed_out(other)
    assert client.get(callback).status_code == 303
    assert title(client.get(callback)) == unfinished


def test_a_token_with_another_nonce_is_refused(provider):
    site = Site(provider.settings())
    client = site.client()

    answer = client.get(provider.authorize(with_parameters(provider.form_url(client), nonce="another"), "asha"))

    assert title(answer) == NOT_ACCEPTED
    assert "nonce" in site.log[-1]["error"]
    assert is_signed_out(client)


@pytest.mark.parametrize(
    ("claims", "signer", "cause"),
    [
        ({}, "provider", None),
        ({"aud": "another-client"}, "provider", "aud"),
        ({"aud": "another-client", "azp": "gatekeeper"}, "provider", "aud"),
        ({"iss": "https://other.example"}, "provider", "iss"),
        ({"exp": 1_000_000_000}, "provider", "expired"),
        ({"sub": ""}, "provider", "sub"),
        ({}, "stranger", "signature"),
        ({}, None, "algorithm"),
    ],
)
def test_an_id_token_counts_only_if_it_is_for_this_console_in_date_and_signed(provider, claims, signer, cause):
    site = Site(provider.settings())
    client = site.client()
    provider.reissue_id_tokens(claims, signer)

    answer = provider.sign_in_client(client, "asha")

    if cause is None:
        assert visitor(client)["may_act"]
    else:
        assert title(answer) == NOT_ACCEPTED
        assert cause in site.log[-1]["error"].lower()
        assert is_signed_out(client)


def test_claims_without_an_id_token_sign_nobody_in(provider):
    client = Site(provider.settings()).client()
    unsigned = {"sub": "asha", "groups": ["operators"], "email": "asha@example.com", "email_verified": True}
    provider.changes[TOKEN] = lambda token: {"access_token": token["access_token"], "userinfo": unsigned}

    assert title(provider.sign_in_client(client, "asha")) == NOT_ACCEPTED
    assert is_signed_out(client)


def test_groups_that_the_id_token_lacks_come_from_userinfo(provider):
    site = Site(provider.settings(role_claim="realm_access.roles"))
    provider.changes["/userinfo"] = lambda claims: claims | {"realm_access": {"roles": ["operators"]}}

    assert visitor(signed_in(provider, site, "vera"))["may_act"]


def test_userinfo_about_someone_else_is_refused(provider):
    client = Site(provider.settings(role_claim="roles")).client()
    provider.changes["/userinfo"] = lambda _: {"sub": "asha", "roles": ["operators"]}

    assert title(provider.sign_in_client(client, "vera")) == NOT_ACCEPTED
    assert is_signed_out(client)


def test_broken_userinfo_stops_a_sign_in_only_if_the_role_depends_on_it(provider):
    provider.add_user("u-17", groups=["operators"])
    provider.changes["/userinfo"] = lambda _: Response(status=500)

    assert visitor(signed_in(provider, Site(provider.settings()), "u-17"))["name"] == "u-17"
    assert title(provider.sign_in_client(Site(provider.settings(role_claim="roles")).client(), "u-17")) == NO_ANSWER


def test_a_mistyped_role_claim_makes_a_viewer_and_the_log_lists_the_claims(provider):
    site = Site(provider.settings(role_claim="group"))

    assert not visitor(signed_in(provider, site, "asha"))["may_act"]
    assert site.log[0]["event"] == "role_claim_missing"
    assert "groups" in site.log[0]["claims"].split()


def test_a_profile_that_names_someone_else_does_not_pass_for_them(provider):
    provider.add_user("u-66", email="asha@example.com", email_verified=False, preferred_username="asha@example.com")

    seen = visitor(signed_in(provider, Site(provider.settings()), "u-66"))

    assert (seen["name"], seen["subject"]) == ("u-66 (self-named asha@example.com)", f"{provider.issuer}#u-66")


@pytest.mark.parametrize("with_state", [True, False])
def test_cancelling_gives_a_plain_page_that_leads_back(provider, with_state):
    site = Site(provider.settings())
    client = site.client()
    url = provider.form_url(client, "/rides/x")
    state = parameters(url)["state"] if with_state else ""

    answer = client.get(with_parameters(provider.authorize(url, None), state=state))

    assert title(answer) == (403, "The provider did not sign you in")
    assert parameters(way_on(answer)) == {"next": "/rides/x" if with_state else "/"}
    assert "access_denied" not in answer.text
    assert site.log[-1]["error"] == "access_denied"


@pytest.mark.parametrize(
    ("path", "change", "page"),
    [
        (DISCOVERY, lambda _: Response("raw words", 500), NO_ANSWER),
        (DISCOVERY, lambda _: Response("<html>raw words"), NO_ANSWER),
        (DISCOVERY, lambda _: ["raw words"], NOT_ACCEPTED),
        (DISCOVERY, lambda found: {"issuer": found["issuer"]}, NOT_ACCEPTED),
        (DISCOVERY, lambda found: found | {"issuer": "https://other.example/raw words"}, NOT_ACCEPTED),
        (DISCOVERY, lambda found: found | {"jwks_uri": "http://other.example/raw words"}, NOT_ACCEPTED),
        (TOKEN, lambda _: ({"error": "invalid_client", "error_description": "raw words"}, 401), NOT_ACCEPTED),
        ("/jwks", lambda _: {"keys": "raw words"}, NOT_ACCEPTED),
    ],
)
def test_a_provider_that_answers_badly_gives_a_plain_page(provider, path, change, page):
    site = Site(provider.settings())
    client = site.client()
    provider.changes[path] = change

    answer = client.get("/-/sign-in") if path == DISCOVERY else provider.sign_in_client(client, "asha")

    assert title(answer) == page
    assert "raw words" not in answer.text
    assert [line["event"] for line in site.log] == ["sign_in_failed"]
    assert CLIENT_SECRET not in str(site.log)


def test_the_console_starts_while_the_provider_is_down_and_sessions_outlast_an_outage():
    with OpenIdProvider() as provider:
        provider.stop()
        site = Site(provider.settings())
        refused = site.client().get("/-/sign-in")
        provider.start()
        client = signed_in(provider, site, "asha")

    assert title(refused) == NO_ANSWER
    assert "127.0.0.1" not in refused.text
    assert post(client).status_code == 200


def test_a_provider_that_hangs_is_given_up_on(provider):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = provider.settings(oidc_issuer=f"http://127.0.0.1:{silent.getsockname()[1]}")

        assert title(Site(settings, provider_timeout_s=0.05).client().get("/-/sign-in")) == NO_ANSWER


def test_a_provider_that_hangs_holds_only_a_few_threads(provider):
    with ThreadPoolExecutor(MOST_AT_ONCE) as pool, socket.create_server(("127.0.0.1", 0)) as silent:
        site = Site(provider.settings(oidc_issuer=f"http://127.0.0.1:{silent.getsockname()[1]}"), provider_timeout_s=60)
        waiting = [pool.submit(site.client().get, "/-/sign-in") for _ in range(MOST_AT_ONCE)]
        with ExitStack() as connections:
            for _ in waiting:
                connections.enter_context(silent.accept()[0])

            assert title(site.client().get("/-/sign-in")) == (503, "The sign-in provider is slow")

    assert {title(each.result()) for each in waiting} == {NO_ANSWER}
    assert title(site.client().get("/-/sign-in")) == NO_ANSWER


@pytest.mark.parametrize(
    ("secret", "methods", "in_body"),
    [
        (CLIENT_SECRET, ["client_secret_post", "client_secret_basic"], set()),
        (CLIENT_SECRET, ["client_secret_post"], {"client_id", "client_secret"}),
        (None, ["client_secret_post"], {"client_id"}),
    ],
)
def test_the_secret_is_sent_in_a_way_that_the_provider_takes(provider, secret, methods, in_body):
    provider.changes[DISCOVERY] = lambda found: found | {"token_endpoint_auth_methods_supported": methods}

    provider.sign_in_client(Site(provider.settings(oidc_client_secret=secret)).client(), "asha")

    assert dict(provider.requests)[TOKEN].keys() & {"client_id", "client_secret"} == in_body


def test_an_issuer_may_be_written_with_a_last_slash(provider):
    site = Site(provider.settings(oidc_issuer=f"{provider.issuer}/"))

    assert visitor(signed_in(provider, site, "asha"))["subject"] == f"{provider.issuer}#asha"


def test_a_sign_in_moves_to_the_public_address_once_and_comes_back_there(provider):
    client = Site(provider.settings(public_url="https://gate.example/"), "0.0.0.0").client()

    moved = client.get("/-/sign-in?next=/rides/x").location
    behind_a_proxy = client.get(moved.removeprefix("https://gate.example")).location

    assert moved.startswith("https://gate.example/-/sign-in?next=%2Frides%2Fx")
    assert parameters(behind_a_proxy)["redirect_uri"] == "https://gate.example/-/callback"


def test_after_signing_out_the_provider_is_told_to_ask_again(provider):
    client = signed_in(provider, Site(provider.settings()), "asha")
    assert "prompt" not in parameters(provider.form_url(client, "/-/sign-in"))

    assert title(client.get(post(client, "/-/sign-out").location)) == (200, "You are signed out")

    assert parameters(provider.form_url(client))["prompt"] == "login"
    provider.sign_in_client(client, "ben")
    assert visitor(client)["name"] == "ben@example.com"
