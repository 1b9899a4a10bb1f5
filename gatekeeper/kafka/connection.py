"""How to reach Kafka and the registry: the properties that a user gives, and the clients that are made from them."""

import copy
import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from gatekeeper.charsets import read_text
from gatekeeper.errors import Outage, UnusableInput
from gatekeeper.kafka.msk.iam import MSK_IAM_KEY, MskRegion, refuse_java_login, with_msk_iam
from gatekeeper.limits import MAX_FETCH_BYTES, MAX_PROPERTIES_BYTES, MAX_UNPACKED_BATCH_BYTES

ClientError = KafkaException
"""What a client raises where no Outage was foreseen. A thread that must outlive any failure catches it too."""
_Client = TypeVar("_Client")
_SILENT_LOGGER = logging.Logger("librdkafka", logging.CRITICAL + 1)
_REGISTRY_PREFIX = "schema.registry."
_REGISTRY_KEYS = ("basic.auth.", "bearer.auth.")
_FIXED = {
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "isolation.level": "read_committed",
    "enable.partition.eof": "true",
    "allow.auto.create.topics": "false",
}
"""Consumer settings that the delivery guarantee rests on."""
_QUICK_RECONNECTS = {"reconnect.backoff.max.ms": 2000, "socket.connection.setup.timeout.ms": 10_000}
REQUEST_TIMEOUT_MS = 10_000
"""A link that swallows packets is given up only when a request on it times out, by default after a minute."""
_SHORT_REQUESTS = {"socket.timeout.ms": REQUEST_TIMEOUT_MS}
DENIED = (
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
)
_PLAIN_CAUSES = {
    **dict.fromkeys(DENIED, ", since an ACL is missing"),
    KafkaError._AUTHENTICATION: ", since it refuses the credentials",
    KafkaError._SSL: ", since the TLS handshake fails",
}
UNREADABLE_BATCH = (KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED)
_SET_BY_FLAGS = {"group.id": "use --group", "auto.offset.reset": "use --start"}
MEMBER_KEYS = ("group.instance.id", "max.poll.interval.ms", "session.timeout.ms")
"""Settings of a group's member, which the clients that only read beside it must not get."""
_ADMIN_REFUSALS = (
    *DENIED,
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REQUEST,
    KafkaError.INVALID_PARTITIONS,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.TOPIC_ALREADY_EXISTS,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError._INVALID_ARG,
)
"""Any other error is tried again. Taken for a refusal, it could cost a new topic one of its settings for good."""
_GRACE_S = 1.0
"""Lets the client's own timeout, which knows more of the cause, come first."""
_AWS_HINT = "check the AWS credentials here with `aws sts get-caller-identity`; AWS_PROFILE chooses among them"
_REFERENCE = re.compile(r"\$\{(env|file):([^}]+)\}")
_SECRET_KEY = re.compile(r"password|passphrase|secret|user\.info|key\.pem|auth\.token|oauthbearer\.config|jaas")
_URL_PASSWORD = re.compile(r"://[^/:@\s,]*:((?:(?!,\w+://)\S)+)@")
"""A comma ends it only where the next address of a list begins."""


class Connection:
    def __init__(self, kafka: Mapping[str, str], registry: Mapping[str, str]) -> None:
        self.kafka = dict(kafka)
        self.registry = dict(registry)
        self.last_error: KafkaError | None = None
        """A call only says that it timed out. The cause, such as a refused password, comes through a callback."""
        self.reached = False
        """Whether a broker has ever answered."""
        self.timeout_s = min(5.0, int(kafka.get("max.poll.interval.ms", 300_000)) / 3000)
        """How long one call may block: short enough that a gate keeps its place in its group."""
        self._secrets = _secrets_in({**kafka, **{_REGISTRY_PREFIX + key: value for key, value in registry.items()}})
        region = kafka.get(MSK_IAM_KEY)
        self._msk_tokens = region.tokens if isinstance(region, MskRegion) else None

    @cached_property
    def admin(self) -> AdminClient:
        return self.new_admin()

    def new_admin(self) -> AdminClient:
        return self._client(AdminClient, _SHORT_REQUESTS, {"allow.auto.create.topics": "false"})

    def forget_admin(self) -> None:
        """The next one starts from the bootstrap servers, with no stale leader and no dead link."""
        self.discard(vars(self).pop("admin", None))

    def discard(self, client: object) -> None:
        """Call it before dropping the last reference to a client, so that WatchedConnection can time its end."""

    def fresh(self) -> "Connection":
        """The same settings, with no client and no error."""
        other = copy.copy(self)
        vars(other).pop("admin", None)
        other.last_error, other.reached = None, False
        return other

    def consumer(
        self, defaults: Mapping[str, Any], fixed: Mapping[str, Any], kind: type[Consumer] = Consumer
    ) -> Consumer:
        """The user's properties override `defaults`, and `fixed` overrides theirs."""
        fetch_bytes = int(self.kafka.get("fetch.max.bytes", MAX_FETCH_BYTES))
        # The client unpacks a whole fetch at once, and counts only its compressed size. A larger batch still arrives.
        sizes = {
            "fetch.max.bytes": fetch_bytes,
            "receive.message.max.bytes": max(MAX_UNPACKED_BATCH_BYTES, fetch_bytes + 512),
        }
        # Only a producer has a use for `message.max.bytes`, but the client wants it to be no more than a fetch.
        own = {**_FIXED, "auto.offset.reset": "error", "message.max.bytes": min(fetch_bytes, 10**6), **fixed}
        return self._client(kind, {**_SHORT_REQUESTS, **sizes, **defaults}, own)

    def unreadable_batch(self, topic: str, partition: int, offset: int, error: KafkaError) -> Outage:
        most_bytes = int(self.kafka.get("receive.message.max.bytes", MAX_UNPACKED_BATCH_BYTES))
        return Outage(
            "kafka",
            f"the batch at {topic}/{partition}/{offset} is damaged, or unpacks to more than the limit of"
            f" {most_bytes:,} bytes for a producer's batch",
            "raise the limit with -X receive.message.max.bytes, or move the group's offset to skip the batch",
            cause=error.str(),
        )

    def producer(
        self, defaults: Mapping[str, Any], fixed: Mapping[str, Any], kind: type[Producer] = Producer
    ) -> Producer:
        return self._client(kind, defaults, fixed)

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            # A very short secret would match inside ordinary words, and the gaps would give it away.
            text = text.replace(secret, "***") if len(secret) > 3 else text.replace(f":{secret}@", ":***@")
        return self._msk_tokens.redact(text) if self._msk_tokens else text

    def sign_in_outage(self, wait_s: float = 0.0) -> Outage | None:
        """Why clients cannot get a token for MSK, if so. Asking also renews the credentials when that is due."""
        if not (lack := self._msk_tokens and self._msk_tokens.lack(wait_s)):
            return None
        problem = "there are no AWS credentials to sign in to MSK with"
        return Outage("kafka", problem, _AWS_HINT, shut_out=not self.reached, cause=self.redact(lack))

    def await_sign_in(self) -> None:
        """Without a token, a new client would block for 10 s and then not say why."""
        if outage := self.sign_in_outage(2 * self.timeout_s):
            raise outage

    def renewal_failure(self) -> str | None:
        """Why AWS credentials were not renewed. It is no outage until the old ones expire."""
        return self._msk_tokens.renewal_failure() if self._msk_tokens else None

    def outage(self, doing: str, error: KafkaError | None = None) -> Outage:
        """Kafka's failure to do something, with the best cause that is known."""
        if outage := self.sign_in_outage():
            return outage
        vague = error is None or error.code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT)
        cause = (self.last_error if vague else None) or error
        shut_out = not self.reached or (error is not None and error.code() in DENIED)
        said = self.redact(cause.str()) if cause else "it timed out"
        outage = Outage("kafka", f"Kafka did not {doing}", shut_out=shut_out, cause=said)
        if known := cause and _PLAIN_CAUSES.get(cause.code()):
            outage.plain += known
        elif vague:
            # What was being asked would read as the thing at fault.
            outage.plain = "Kafka did not answer"
        return outage

    def _client(
        self, kind: Callable[[dict[str, Any]], _Client], defaults: Mapping[str, Any], fixed: Mapping[str, Any]
    ) -> _Client:
        shared = {key: value for key, value in self.kafka.items() if key not in (*MEMBER_KEYS, "transactional.id")}
        quiet = {"client.id": "gatekeeper", "log_level": 0, "error_cb": self._note, **_QUICK_RECONNECTS}
        if "debug" not in shared:
            # Even at level 0 the client writes some lines to standard error, in the middle of a JSON log.
            quiet["logger"] = _SILENT_LOGGER
        if self._msk_tokens:
            self.await_sign_in()
            del shared[MSK_IAM_KEY]
            fixed = {**fixed, "oauth_cb": self._msk_tokens.token}
        try:
            return kind({**quiet, **defaults, **shared, **fixed})
        except (KafkaException, TypeError, ValueError) as error:
            if self._msk_tokens and _is_for_lack_of_token(error):
                raise self.outage("get a token for MSK", error.args[0]) from None
            _refuse_java_properties(self.kafka)
            problem = self.redact(error.args[0].str() if isinstance(error, KafkaException) else str(error))
            raise UnusableInput(
                "Kafka's client refuses its settings", "use librdkafka's names", cause=problem
            ) from None

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.last_error = error
        if self._msk_tokens and error.code() == KafkaError._AUTHENTICATION:
            self._msk_tokens.note_refusal()


def connect(
    bootstrap: str | None,
    registry_url: str | None,
    config_file: Path | None,
    properties: Iterable[str] | None,
    *,
    kafka_needed: bool = True,
    aws_msk_iam: str | None = None,
) -> Connection:
    """From the connection flags. Nothing is contacted yet."""
    kafka, registry = {}, {}
    for key, value in _read_properties(config_file, properties or ()).items():
        if key.startswith((_REGISTRY_PREFIX, *_REGISTRY_KEYS)):
            registry[key.removeprefix(_REGISTRY_PREFIX)] = value
        elif key in _SET_BY_FLAGS or value.lower() != _FIXED.get(key, value.lower()):
            hint = _SET_BY_FLAGS.get(key, "remove it: the delivery guarantee depends on it")
            raise UnusableInput(f"the property {key} is Gatekeeper's to set", hint)
        elif key.endswith((".ms", ".bytes", ".size")) and not value.removeprefix("-").isdecimal():
            raise UnusableInput(f"the property {key} must be a whole number")
        else:
            kafka[key] = value
    kafka |= {"bootstrap.servers": bootstrap} if bootstrap else {}
    registry |= {"url": registry_url} if registry_url else {}
    if kafka_needed and not kafka.get("bootstrap.servers"):
        raise UnusableInput("Kafka's address is not given", "add --bootstrap-servers HOST:PORT")
    # A command that asks only the registry can share a file with Java's clients.
    if kafka_needed or aws_msk_iam is not None:
        _refuse_java_properties(kafka)
    return Connection(kafka if aws_msk_iam is None else with_msk_iam(kafka, aws_msk_iam), registry)


def admin_answers(connection: Connection, doing: str, asked: Iterable[Future[Any]]) -> list[Any]:
    """For each its result, or the KafkaError of a refusal that will last. Raises Outage on any other failure."""
    deadline = time.monotonic() + connection.timeout_s + _GRACE_S
    found = []
    for future in asked:
        try:
            found.append(future.result(max(0.0, deadline - time.monotonic())))
        except TimeoutError:
            raise connection.outage(doing) from None
        except KafkaException as failure:
            if failure.args[0].code() not in _ADMIN_REFUSALS:
                raise connection.outage(doing, failure.args[0]) from None
            found.append(failure.args[0])
    return found


def _is_for_lack_of_token(error: Exception) -> bool:
    return isinstance(error, KafkaException) and error.args[0].code() == KafkaError.SASL_AUTHENTICATION_FAILED


def _refuse_java_properties(kafka: Mapping[str, str]) -> None:
    refuse_java_login({key: f"{key}={value}" for key, value in kafka.items()})


def _read_properties(file: Path | None, pairs: Iterable[str]) -> dict[str, str]:
    """Later ones win: the file, then GATEKEEPER_X, then `pairs`."""
    entries = []
    if file is not None:
        entries += [(f"{file}:{number}", line) for number, line in enumerate(_text_of(file).splitlines(), start=1)]
    entries += [("GATEKEEPER_X", line) for line in os.environ.get("GATEKEEPER_X", "").splitlines()]
    entries += [("-X", pair) for pair in pairs]
    entries = [(place, line) for place, line in entries if line.strip() and not line.lstrip().startswith(("#", "!"))]
    properties = {}
    for place, line in entries:
        key, equals, value = (part.strip() for part in line.partition("="))
        if not equals or not re.fullmatch(r"[\w.-]+", key):
            # Java lets a JAAS setting run over several lines.
            refuse_java_login(dict(entries))
            # The line is not quoted: it may be the second half of a password.
            raise UnusableInput(f"{place}: a property is not written as key=value", "put each on one line")
        properties[key] = _REFERENCE.sub(_resolve, value)
    return properties


def is_credential(key: str, value: str) -> bool:
    """Whether a property has a secret or a user's name in it, and not only a reference to one."""
    is_telling = _SECRET_KEY.search(key) or key.endswith("username") or _URL_PASSWORD.search(value)
    return bool(is_telling) and not _REFERENCE.fullmatch(value)


def _secrets_in(properties: dict[str, str]) -> list[str]:
    """The texts that must never be printed, longest first."""
    found = {value for key, value in properties.items() if _SECRET_KEY.search(key)}
    found |= {value.partition(":")[2] for key, value in properties.items() if key.endswith("user.info")}
    found |= {password for value in properties.values() for password in _URL_PASSWORD.findall(value)}
    return sorted(filter(None, found), key=len, reverse=True)


def _resolve(reference: re.Match[str]) -> str:
    kind, name = reference.groups()
    if kind == "file":
        return _text_of(Path(name)).rstrip("\r\n")
    if name not in os.environ:
        raise UnusableInput(f"a property refers to the variable {name}, which is not set", "export it first")
    return os.environ[name]


def _text_of(file: Path) -> str:
    try:
        return read_text(file, MAX_PROPERTIES_BYTES)
    except (OSError, ValueError) as error:
        raise UnusableInput(
            f"{file} cannot be read: {error.strerror if isinstance(error, OSError) else error}"
        ) from None
