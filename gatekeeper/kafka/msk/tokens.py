"""MSK's IAM tokens: AWS credentials that are looked up in the background for all clients, and tokens signed with them.

A look-up can hang, and Kafka's client cannot be destroyed while its callback runs. So each look-up has a thread of its
own, and nobody waits for it past a deadline.
"""

import math
import os
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token_from_credentials_provider
from botocore.credentials import CredentialProvider, Credentials
from botocore.exceptions import NoCredentialsError
from botocore.session import Session

from gatekeeper.clock import SYSTEM_CLOCK, Clock
from gatekeeper.errors import backoff_s
from gatekeeper.wording import printable

_SESSION_NAME = "gatekeeper"
_RENEW_EVERY_S = 450.0
"""Half of a token's life, so that no two refreshes of a client rest on one look-up."""
_UNDATED_LIFE_S = 3600.0
"""For how long credentials that state no expiry are used after their source last gave them."""
_LEAST_LIFE_S = 0.5
"""With less, a token could expire on its way to the client."""
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 60.0
_AFTER_REFUSAL_S = 5.0
_SLOW_S = 2.0
_FIRST_PATIENCE_S, _LONGEST_PATIENCE_S = 10.0, 300.0
"""How long a look-up may hang before another starts beside it. It grows, since a hung one keeps its thread."""
_NO_ANSWER = "their source does not answer"
_LONGEST_CAUSE = 400
_SECRET_VARIABLES = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN")
_TOKEN = re.compile(r"aHR0cHM6Ly9rYWZrYS[\w-]*|(?<=X-Amz-Signature=)\w+|(?<=X-Amz-Security-Token=)[^&\s]+")
"""A token is a signed https://kafka.… address in base64. A broker that refuses one may quote it in either form."""
_LABELLED_SECRET = re.compile(r"""(?i)(secret_?access_?key["'\s:=>]+|token["']?\s*[:=>]["'\s]*)[\w/+=.-]{8,}""")
_LIKE_A_KEY = re.compile(r"(?<![\w/+=-])(?=[\w/+=-]*[A-Z])(?=[\w/+=-]*[a-z])[\w/+=-]{40,}")


@dataclass(frozen=True)
class AwsKeys:
    access_key: str
    secret_key: str = field(repr=False)
    session_token: str | None = field(repr=False)
    expires_at: float | None
    """In seconds since 1970."""


class NoToken(Exception):
    """Tells Kafka's client to ask again, which it does after 10 s."""


def from_default_chain(region: str) -> AwsKeys:
    """A new session each time. An old one hides a failed renewal, pauses for minutes, and reads no file again."""
    session = Session()
    # MSK takes the session's name for part of the principal, which may not change on an open connection. Left to
    # itself, botocore names each session after the time.
    profiles = session.full_config["profiles"]
    for profile in (profiles.setdefault("default", {}), *profiles.values()):
        profile.setdefault("role_session_name", _SESSION_NAME)
    # A private network often reaches only its own region's STS.
    session.set_config_variable("region", session.get_config_variable("region") or region)
    if (credentials := session.get_credentials()) is None:
        raise NoCredentialsError
    keys = credentials.get_frozen_credentials()
    if not keys.access_key or not keys.secret_key:
        raise ValueError("the keys are empty")
    # botocore has no public name for it.
    expiry = getattr(credentials, "_expiry_time", None)
    return AwsKeys(keys.access_key, keys.secret_key, keys.token, expiry and expiry.timestamp())


class _GivenKeys(CredentialProvider):  # type: ignore[misc]
    """The signer's only way to be handed credentials."""

    def __init__(self, keys: AwsKeys) -> None:
        self._keys = keys

    def load(self) -> Credentials:
        return Credentials(self._keys.access_key, self._keys.secret_key, self._keys.session_token)


class MskTokens:
    """Any thread may use it."""

    def __init__(
        self, region: str, look_up: Callable[[str], AwsKeys] = from_default_chain, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._region = region
        self._look_up = look_up
        self._clock = clock
        self._changed = threading.Condition()
        self._keys: AwsKeys | None = None
        self._former_keys: AwsKeys | None = None
        self._usable_until = -math.inf
        self._failure: str | None = None
        self._failures = 0
        self._due_at = -math.inf
        self._asked_at: float | None = None
        """When the newest look-up began, if that is still under way."""
        self._under_way = 0

    def token(self, _oauthbearer_config: str | None = None) -> tuple[str, float]:
        """The clients' `oauth_cb`: a token, and its expiry in seconds since 1970."""
        with self._changed:
            self._renew_if_due()
            self._await_look_up(_SLOW_S)
            keys, usable_until = self._keys, self._usable_until
            if keys is None or not self._is_usable():
                raise NoToken
        token, expiry_ms = generate_auth_token_from_credentials_provider(self._region, _GivenKeys(keys))
        # The signer gives every token 15 minutes, but the broker takes none whose credentials have expired.
        return token, min(expiry_ms / 1000, usable_until)

    def lack(self, wait_s: float = 0.0) -> str | None:
        """Why no token can be signed, if so. It waits only for a look-up that began less than `wait_s` ago."""
        with self._changed:
            self._renew_if_due()
            if not self._is_usable():
                self._await_look_up(wait_s)
            if self._is_usable():
                return None
            is_slow = self._asked_at is not None and self._clock.monotonic_s() - self._asked_at >= _SLOW_S
            return self._failure or (_NO_ANSWER if wait_s or is_slow else None)

    def renewal_failure(self) -> str | None:
        """Why the last look-up failed, unless none has yet succeeded. The old credentials may still be good."""
        return self._failure if self._keys else None

    def note_refusal(self) -> None:
        """A broker turned a token down. The keys may have been revoked, and their source may have new ones."""
        with self._changed:
            if self._asked_at is None:
                self._due_at = min(self._due_at, self._clock.monotonic_s() + _AFTER_REFUSAL_S)

    def redact(self, text: str) -> str:
        seen = filter(None, (self._keys, self._former_keys))
        known = [each for keys in seen for each in (keys.session_token, keys.secret_key)]
        for secret in (*known, *map(os.environ.get, _SECRET_VARIABLES)):
            # A dummy such as `test` would match inside ordinary words.
            text = text.replace(secret, "***") if secret and len(secret) >= 8 else text
        return _TOKEN.sub("***", text)

    def _is_usable(self) -> bool:
        return self._usable_until - self._clock.epoch_s() > _LEAST_LIFE_S

    def _await_look_up(self, within_s: float) -> None:
        if (asked_at := self._asked_at) is not None:
            self._changed.wait_for(lambda: self._asked_at != asked_at, asked_at + within_s - self._clock.monotonic_s())

    def _renew_if_due(self) -> None:
        now = self._clock.monotonic_s()
        # The monotonic clock stands still while a laptop sleeps, and its credentials expire all the same.
        is_overdue = self._asked_at is None and not self._failure and not self._is_usable()
        if now < self._due_at and not is_overdue:
            return
        if self._asked_at is not None:
            self._failure = _NO_ANSWER
        self._asked_at = now
        self._under_way += 1
        self._due_at = now + backoff_s(self._under_way, _FIRST_PATIENCE_S, _LONGEST_PATIENCE_S)
        threading.Thread(target=self._renew, args=(now,), name="aws-credentials", daemon=True).start()

    def _renew(self, asked_at: float) -> None:
        found: AwsKeys | str
        try:
            found = self._look_up(self._region)
        except Exception as error:  # noqa: BLE001 - each source of credentials has errors of its own
            found = self._cause_of(error)
        with self._changed:
            self._under_way -= 1
            now = self._clock.epoch_s()
            if isinstance(found, AwsKeys) and (found.expires_at or math.inf) - now <= _LEAST_LIFE_S:
                found = "those that their source gives have expired, by this machine's clock"
            # A look-up that was given up counts only if it brings what is lacking.
            if isinstance(found, AwsKeys) and (asked_at == self._asked_at or not self._is_usable()):
                self._keep(found, now)
            elif isinstance(found, str) and asked_at == self._asked_at:
                self._note_failure(found, now)

    def _keep(self, keys: AwsKeys, now: float) -> None:
        self._former_keys, self._keys = self._keys, keys
        self._usable_until = keys.expires_at or now + _UNDATED_LIFE_S
        self._failure, self._failures = None, 0
        self._look_again_in(min(_RENEW_EVERY_S, (self._usable_until - now) / 2))

    def _note_failure(self, cause: str, now: float) -> None:
        self._failure = cause
        self._failures += 1
        unhurried_s = min(_LONGEST_PAUSE_S, (self._usable_until - now) / 4)
        self._look_again_in(max(unhurried_s, backoff_s(self._failures, _SHORTEST_PAUSE_S)))

    def _look_again_in(self, pause_s: float) -> None:
        self._asked_at, self._due_at = None, self._clock.monotonic_s() + pause_s
        self._changed.notify_all()

    def _cause_of(self, error: Exception) -> str:
        """An error can quote whatever a source wrote, with keys that were never seen here."""
        text = f"{type(error).__name__}: {error}"[: 10 * _LONGEST_CAUSE]
        text = _LIKE_A_KEY.sub("***", _LABELLED_SECRET.sub(r"\1***", self.redact(text)))
        return printable(" ".join(text.split())[:_LONGEST_CAUSE])
