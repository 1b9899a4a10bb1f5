"""An OpenID provider on loopback, oidc-provider-mock, and ways to sign in at it by HTTP or in a browser."""

import json
from base64 import urlsafe_b64encode
from contextlib import ExitStack
from operator import attrgetter
from urllib.parse import urljoin, urlsplit

import flask
import oidc_provider_mock
import requests
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from joserfc import jws, jwt
from joserfc.jwk import ECKey, KeySet
from oidc_provider_mock._app import OpenIDCode

from gatekeeper.console.access.settings import SignInSettings
from gatekeeper.http_server import serving

CLIENT_ID, CLIENT_SECRET, OPERATORS = "gatekeeper", "the-client's-secret", "operators"


def _fit_the_mock_to_authlib():
    """The mock is written for an older Authlib. Only a provider uses what is added here, never the console."""
    for name in ("data", "redirect_uri"):
        setattr(FlaskOAuth2Request, name, property(attrgetter(f"payload.{name}")))
    # Its last release for Python 3.11 gives the key and the issuer by a method that Authlib no longer calls.
    if "get_client_claims" not in vars(OpenIDCode):
        OpenIDCode.resolve_client_private_key = lambda self, _: KeySet.import_key_set(
            {"keys": [self.get_jwt_config(None)["key"]]}
        )
        OpenIDCode.get_client_claims = lambda self, _: {"iss": self.get_jwt_config(None)["iss"]}


class OpenIdProvider:
    """Knows the operators asha and ben, and the viewer vera. Each is named as asha@example.com is."""

    def __init__(self):
        self.requests = []
        """The path and the parameters of each request that it got."""
        self.changes = {}
        """For a path, a function that is given the JSON of its answer, and returns other JSON or a Response."""
        _fit_the_mock_to_authlib()
        self._app = flask.Flask(oidc_provider_mock.__name__)
        self._app.secret_key = "of no use here"
        plain = self._app.wsgi_app
        oidc_provider_mock.init_app(self._app, require_nonce=True)
        self._app.wsgi_app, self._app.debug = plain, False
        self._app.after_request(self._pass_on)
        self._running = ExitStack()
        self.port = 0

    def __enter__(self):
        self.start()
        for user, groups in (("asha", [OPERATORS]), ("ben", [OPERATORS]), ("vera", ["analysts"])):
            self.add_user(user, groups=groups, email=f"{user}@example.com", email_verified=True)
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.port = self._running.enter_context(serving(self._app, "127.0.0.1", self.port))

    def stop(self):
        self._running.close()

    @property
    def issuer(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def flags(self):
        """For `gatekeeper console`, with `environment`."""
        return ["--oidc-issuer", self.issuer, "--oidc-client-id", CLIENT_ID, "--operators", OPERATORS]

    @property
    def environment(self):
        return {"GATEKEEPER_OIDC_CLIENT_SECRET": CLIENT_SECRET}

    def settings(self, **changes):
        usual = {"oidc_client_id": CLIENT_ID, "oidc_client_secret": CLIENT_SECRET, "operators": (OPERATORS,)}
        return SignInSettings(**{"oidc_issuer": self.issuer, **usual, **changes})

    def add_user(self, sub, /, **claims):
        requests.put(f"{self.issuer}/users/{sub}", json=claims, timeout=30).raise_for_status()

    def reissue_id_tokens(self, claims, signer):
        """From now on, ID tokens have these claims too, and are signed by "provider", "stranger" or None."""
        published, other = (ECKey.generate_key("P-256", {"kid": "new"}) for _ in range(2))

        def reissue(token):
            payload = json.loads(jws.extract_compact(token["id_token"].encode()).payload) | claims
            header = {"alg": "ES256" if signer else "none", "kid": "new"}
            if signer:
                return token | {"id_token": jwt.encode(header, payload, published if signer == "provider" else other)}
            parts = (urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in (header, payload))
            return token | {"id_token": ".".join([*parts, ""])}

        algorithms = {"id_token_signing_alg_values_supported": ["ES256", "none"]}
        self.changes["/.well-known/openid-configuration"] = lambda found: found | algorithms
        self.changes["/jwks"] = lambda _: {"keys": [published.as_dict(private=False)]}
        self.changes["/oauth2/token"] = reissue

    def authorize(self, url, user):
        """Sends the form at `url` as `user`, or cancels it for None. Returns the address that it leads back to."""
        assert url.startswith(f"{self.issuer}/"), url
        form = {"action": "deny"} if user is None else {"sub": user}
        answer = requests.post(url, data=form, allow_redirects=False, timeout=30)
        assert answer.is_redirect, answer.text
        return answer.headers["Location"]

    def sign_in(self, url, user):
        """A `requests.Session` that is signed in at the running console whose page `url` is."""
        session = requests.Session()
        form = session.get(url, timeout=30)
        session.get(self.authorize(form.url, user), allow_redirects=False, timeout=30).raise_for_status()
        return session

    def sign_in_client(self, client, user, page="/"):
        """Signs Flask's test client in, and returns the callback's answer."""
        return client.get(self.authorize(self.form_url(client, page), user))

    def form_url(self, client, page="/"):
        """Follows a console's redirects with Flask's test client, as far as the provider."""
        url = page
        for _ in range(4):
            answer = client.get(url)
            assert answer.status_code == 302, answer.text
            url = urljoin(url, answer.location)
            if urlsplit(url).port == self.port:
                return url
        raise AssertionError("the console redirects in a circle")

    def sign_in_browser(self, browser, url, user, **view):
        """Opens a console's `url` in a `Browser`, as `user`, whoever was signed in before."""
        browser.call("Network.clearBrowserCookies")
        browser.open(url, **view)
        browser.value(f"document.querySelector('input[name=sub]').value = {json.dumps(user)}")
        browser.follow("button[type=submit]:not([name])")

    def _pass_on(self, response):
        self.requests.append((flask.request.path, flask.request.values.to_dict()))
        # Its form asks for a style sheet on the internet.
        response.headers["Content-Security-Policy"] = "default-src 'none'; style-src 'unsafe-inline'"
        change = self.changes.get(flask.request.path)
        return self._app.make_response(change(response.json)) if change else response
