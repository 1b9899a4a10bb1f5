"""What must not start, and the requests that are refused before anyone is identified."""

import subprocess
import sys
from dataclasses import replace
from urllib.parse import urljoin, urlsplit

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from gatekeeper.cli.options.sign_in import SignInFlags
from gatekeeper.cli.registration import add_command
from gatekeeper.console.access.addresses import own_page
from gatekeeper.console.access.settings import SignInSettings
from gatekeeper.errors import UnusableInput
from tests.console.access.site import KEY, Site, title

NONE = SignInSettings()
OIDC = SignInSettings(oidc_issuer="https://login.example", oidc_client_id="gatekeeper", operators=("ops",))
PROXY = SignInSettings(trusted_proxies=("10.0.0.7",), operators=("ops",))


@pytest.mark.parametrize(
    ("settings", "options", "problem"),
    [
        (NONE, {"host": "0.0.0.0"}, "--actions needs sign-in, since others may reach the console at 0.0.0.0"),
        (NONE, {"names": ["gate.example"]}, "--actions needs sign-in.* at gate.example"),
        (replace(NONE, public_url="https://gate.example"), {}, "--actions needs sign-in.* at gate.example"),
        (NONE, {"approval": True}, "--approve-over needs two verified identities"),
        (replace(OIDC, operators=()), {}, "--actions with sign-in needs --operators"),
        (replace(PROXY, operators=()), {}, "--actions with sign-in needs --operators"),
        (replace(OIDC, operators=("ops", " ")), {}, "--operators is empty"),
        (replace(NONE, viewers=("staff",)), {"actions": False}, "--viewers means nothing while nobody signs in"),
        (replace(NONE, oidc_client_id="gatekeeper"), {}, "--oidc-client-id needs --oidc-issuer"),
        (replace(OIDC, oidc_client_id=None), {}, "--oidc-issuer needs --oidc-client-id"),
        (replace(OIDC, trusted_proxies=("10.0.0.7",)), {}, "two ways to sign in"),
        (replace(OIDC, oidc_issuer="http://login.example"), {}, "plain http"),
        (replace(OIDC, oidc_issuer="http://127.0.0.1.example"), {}, "plain http"),
        (replace(OIDC, oidc_issuer="login.example"), {}, "--oidc-issuer is not a web address"),
        (replace(OIDC, oidc_issuer="https://me:hunter2@login.example"), {}, "--oidc-issuer is not a web address"),
        (replace(OIDC, oidc_issuer="https://login.example/.well-known/openid-configuration"), {}, "not an issuer"),
        (replace(OIDC, public_url="https://gate.example:port"), {}, "--public-url is not a web address"),
        (replace(OIDC, public_url="https://[gate"), {}, "--public-url is not a web address"),
        (replace(OIDC, public_url="https://example.com/gate"), {}, "has a path"),
        (replace(OIDC, session_key="hunter2"), {}, "GATEKEEPER_SESSION_KEY is shorter than 32"),
        (replace(PROXY, trusted_proxies=("0.0.0.0/0",)), {}, "covers every address"),
        (replace(PROXY, trusted_proxies=("10.0.0.7", "::/0")), {}, "covers every address"),
        (replace(PROXY, trusted_proxies=("::ffff:0:0/96",)), {}, "covers every address"),
        (replace(PROXY, trusted_proxies=("0.0.0.0/1", "128.0.0.0/1")), {}, "covers every address"),
        (replace(PROXY, trusted_proxies=("10.0.0.7/8",)), {}, "neither an address nor a network"),
        (replace(PROXY, trusted_proxies=("proxy.example",)), {}, "neither an address nor a network"),
        (replace(PROXY, user_header="Remote_User"), {}, "--user-header 'Remote_User' is not a header's name"),
        (replace(PROXY, groups_header=""), {}, "--groups-header '' is not a header's name"),
    ],
)
def test_what_would_be_unsafe_or_senseless_does_not_start(settings, options, problem):
    with pytest.raises(UnusableInput, match=problem) as raised:
        Site(settings, **options)

    assert raised.value.hint
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("settings", [OIDC, PROXY])
def test_with_sign_in_actions_and_approval_start_anywhere_and_plain_http_gets_a_warning(settings):
    plain = Site(settings, "0.0.0.0", approval=True).access
    secure = Site(replace(settings, public_url="https://gate.example/"), "0.0.0.0", approval=True).access

    assert "unencrypted" in plain.warning
    assert plain.link("http://0.0.0.0:9465/") == "http://0.0.0.0:9465/"
    assert secure.warning is None
    assert secure.link("http://0.0.0.0:9465") == "https://gate.example/"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8080", 200),
        ("[::1]:8080", 200),
        ("192.0.2.7", 200),
        ("GATE.example", 200),
        ("public.example", 200),
        ("other.example", 421),
        ("localhost,other.example", 421),
        ("localhost@other.example", 421),
        ("[::1", 421),
        ("", 421),
    ],
)
def test_only_a_known_name_reaches_the_pages_and_any_reaches_the_probe(host, status):
    client = Site(SignInSettings(public_url="https://public.example"), names=["gate.example"], actions=False).client()

    assert client.get("/", environ_overrides={"HTTP_HOST": host}).status_code == status
    assert client.get("/-/healthy", environ_overrides={"HTTP_HOST": host}).status_code == 200


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "OPTIONS"])
@pytest.mark.parametrize("path", ["/act", "/-/sign-out", "/-/healthy"])
def test_a_read_only_console_takes_no_write(method, path):
    answer = Site(actions=False).client().open(path, method=method)

    assert title(answer) == (405, "The console is read-only")
    assert set(answer.allow) == {"GET", "HEAD"}


def test_with_actions_only_a_post_can_write():
    assert title(Site().client().put("/act")) == (405, "No such method")


@given(st.text("/\\.-:@?#%\t\n aé", max_size=12) | st.text(max_size=500).map("/".__add__))
def test_the_page_after_signing_in_is_always_the_consoles_own(target):
    page = own_page(target)
    as_browsers_read_it = "".join(page.replace("\\", "/").split())

    assert page in (target, target.partition("?")[0], "/")
    assert not as_browsers_read_it.startswith("//")
    assert urlsplit(urljoin("https://gate.example/-/callback", as_browsers_read_it)).netloc == "gate.example"


def test_an_address_too_long_for_the_cookie_loses_only_its_query():
    assert own_page(f"/rides/records?key={'x' * 400}") == "/rides/records"


def read_flags(*arguments, **environment):
    found, app = [], typer.Typer()

    def command(*, flags: SignInFlags):
        found.append(flags.settings())

    add_command(app, command)
    CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)
    return found[0]


def test_without_flags_nobody_signs_in():
    assert read_flags() == NONE


def test_flags_and_variables_give_the_settings_and_a_group_may_have_spaces():
    settings = read_flags(
        *("--oidc-scope", "groups roles", "--viewers", "CN=Staff,DC=example", "--viewers", "All Hands"),
        GATEKEEPER_OIDC_ISSUER="https://login.example",
        GATEKEEPER_OIDC_CLIENT_ID="gatekeeper",
        GATEKEEPER_OIDC_CLIENT_SECRET="hunter2\n",
        GATEKEEPER_OPERATORS="Data Platform\n\nops\n",
        GATEKEEPER_VIEWERS="overruled",
        GATEKEEPER_TRUSTED_PROXY="10.0.0.7 fd00::/64",
        GATEKEEPER_SESSION_KEY=KEY,
    )

    assert settings == replace(
        OIDC,
        oidc_client_secret="hunter2",
        oidc_scopes=("groups", "roles"),
        operators=("Data Platform", "ops"),
        viewers=("CN=Staff,DC=example", "All Hands"),
        trusted_proxies=("10.0.0.7", "fd00::/64"),
        session_key=KEY,
    )
    assert "hunter2" not in repr(settings)
    assert KEY not in repr(settings)


WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["flask_wtf", "wtforms", "requests", "authlib.integrations.flask_client"]))
from gatekeeper.console.access.settings import SignInSettings
from gatekeeper.errors import UnusableInput
from tests.console.access.site import Site

proxy = SignInSettings(trusted_proxies=("127.0.0.1",))
oidc = SignInSettings(oidc_issuer="https://login.example", oidc_client_id="gatekeeper")
for settings, actions in ((SignInSettings(), False), (proxy, False), (SignInSettings(), True), (oidc, False)):
    try:
        client = Site(settings, actions=actions).client()
        print(client.get("/records", headers={"X-Forwarded-User": "vera"}).status_code)
    except UnusableInput as error:
        print(error.message.partition(",")[0])
"""


@pytest.mark.slow
def test_reading_needs_no_extra_and_the_rest_names_it(pytestconfig):
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA]

    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False)

    assert done.stdout.splitlines() == [
        "200",
        "200",
        "--actions needs the extra `console`",
        "--oidc-issuer needs the extra `console`",
    ], done.stderr
