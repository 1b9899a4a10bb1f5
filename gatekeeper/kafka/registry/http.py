"""Requests to a schema registry, each with a deadline for the whole exchange and a bound on the answer's size.

They run on one event loop, in a thread that the whole process shares. A socket's timeout starts again with every byte
that arrives, and a thread cannot be interrupted, but a task can be cancelled wherever it stands.
"""

import asyncio
import json
import os
import re
import ssl
import threading
import weakref
from collections.abc import Awaitable, Coroutine, Mapping
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

import httpx2

from gatekeeper.errors import Outage, UnusableInput
from gatekeeper.kafka.connection import Connection
from gatekeeper.limits import MAX_REGISTRY_ANSWER_BYTES, MAX_REGISTRY_REQUEST_S

LOGIN_HINT = "check --schema-registry, and the schema.registry.* properties that log in to it"

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
# Without the last, Confluent leaves the newer parts of a schema out of its answers.
_HEADERS = {"Accept": f"{_MEDIA_TYPE}, application/json", "Confluent-Accept-Unknown-Properties": "true"}
_NO_CLOUD = {"bearer.auth.logical.cluster": "none", "bearer.auth.identity.pool.id": "none"}
"""The client insists on these with any token, though only Confluent Cloud reads them."""
_PLAIN_URL = re.compile(r"http://[^@,\s]+")
_NOT_JSON = -1
_MOST_CAUSE_CHARS = 270
_Result = TypeVar("_Result")
_lock = threading.Lock()
_pools: "weakref.WeakValueDictionary[frozenset[tuple[str, str]], _Pool]" = weakref.WeakValueDictionary()


class RegistryError(Outage):
    """`status` is None where nothing answered, and `code` is the registry's own number for the error."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        code: int | None = None,
        hint: str | None = None,
        *,
        cause: str | None = None,
    ) -> None:
        super().__init__("registry", message, hint, cause=cause and cause[:_MOST_CAUSE_CHARS])
        self.status = status
        self.code = code

    @property
    def is_not_json(self) -> bool:
        return self.code == _NOT_JSON

    @property
    def is_transient(self) -> bool:
        """Whether the same request may well succeed later, with nothing put right by anyone."""
        return self.status is None or self.status >= 500 or self.status in (408, 429)

    def with_remark(self, remark: str, hint: str | None = None) -> "RegistryError":
        error = RegistryError(f"{self.message} ({remark})", self.status, self.code, hint or self.hint)
        error.plain = f"{self.plain} ({remark})"
        return error


def unrecognized_answer() -> RegistryError:
    return RegistryError("the registry cannot be reached: its answer is not a registry's", 200)


async def unless_refused(request: Awaitable[_Result]) -> _Result | None:
    """None where the registry refuses for good, as it does a right that the gate lacks. An outage still raises."""
    try:
        return await request
    except RegistryError as error:
        if error.is_transient:
            raise
        return None


def in_background(work: Coroutine[Any, Any, _Result]) -> Future[_Result]:
    with _lock:
        loop = _loop()
    return asyncio.run_coroutine_threadsafe(work, loop)


def answer_to(work: Coroutine[Any, Any, _Result]) -> _Result:
    """Runs `work` and waits for its result. It needs no timeout, since each of its requests has one."""
    return in_background(work).result()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="registry-client", daemon=True).start()
    return loop


class _Pool:
    """The logins, TLS context and open connections that every contract with the same settings shares."""

    def __init__(self, settings: dict[str, Any]) -> None:
        # Java's clients need this key, so it is in the files that cloud vendors hand out.
        settings.pop("basic.auth.credentials.source", None)
        if "bearer.auth.token" in settings:
            settings = {"bearer.auth.credentials.source": "STATIC_TOKEN", **_NO_CLOUD, **settings}
        self.login = login = _login(settings)
        self.urls: list[str] = list(login.base_urls) if login else [settings["url"].rstrip("/")]
        self.session = httpx2.AsyncClient(
            # Without TLS there is nobody to trust, and so no list of authorities to load.
            verify=login.verify if login else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            auth=login and login.auth,
            proxy=login and login.proxy,
            timeout=None,
            # Each contract bounds its own requests, and must not queue behind those of another that hang.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=8),
        )
        closing = weakref.finalize(self, _close, self.session, _loop())
        closing.atexit = False


def _login(settings: dict[str, Any]) -> Any:
    """Confluent's client reads the properties and gets tokens. Its own requests read an answer of any size.

    None for a lone address without TLS or a user, since the client brings 15 MB of libraries for signing in.
    """
    if settings.keys() == {"url"} and _PLAIN_URL.fullmatch(settings["url"]):
        return None
    from confluent_kafka.schema_registry import AsyncSchemaRegistryClient

    return AsyncSchemaRegistryClient(settings | {"max.retries": 0})._rest_client


def _close(session: httpx2.AsyncClient, loop: asyncio.AbstractEventLoop) -> None:
    asyncio.run_coroutine_threadsafe(session.aclose(), loop)


class RegistryHttp:
    def __init__(self, connection: Connection) -> None:
        self._redact = connection.redact
        settings = dict(connection.registry)
        if not settings.get("url", "").startswith(("http://", "https://")):
            hint = "add --schema-registry http://HOST:PORT"
            raise UnusableInput("the registry's address is not given as a URL", hint)
        try:
            self.deadline_s = float(settings.pop("timeout", min(MAX_REGISTRY_REQUEST_S, connection.timeout_s)))
            with _lock:
                key = frozenset(settings.items())
                self._pool = _pools[key] = _pools.get(key) or _Pool(settings)
        except (ValueError, TypeError, OSError) as error:
            raise UnusableInput(
                "the registry's client refuses its settings", cause=connection.redact(str(error))
            ) from None

    async def request(self, method: str, path: str, query: Mapping[str, str] | None = None, body: object = None) -> Any:
        """The answer's JSON."""
        found = _json_in(await self._answer(method, path, query, body, _HEADERS))
        if not isinstance(found, dict | list):
            raise unrecognized_answer()
        return found

    async def text(self, path: str) -> str:
        """For a route that answers with a schema's bare text."""
        data = await self._answer("GET", path, None, None, {"Accept": "*/*"})
        # No schema starts so, and the page of a proxy's login does.
        if data.lstrip().startswith(b"<") or not data.strip():
            raise unrecognized_answer()
        return data.decode(errors="replace")

    async def _answer(
        self, method: str, path: str, query: Mapping[str, str] | None, body: object, headers: Mapping[str, str]
    ) -> bytes:
        """Each address gets its own deadline, and one that fails goes to the back."""
        urls = self._pool.urls
        *earlier, last = urls
        for url in earlier:
            try:
                return await self._request_at(f"{url}/{path}", method, query, body, headers)
            except RegistryError as error:
                if not error.is_transient:
                    raise
                urls.sort(key=url.__eq__)
        return await self._request_at(f"{last}/{path}", method, query, body, headers)

    async def _request_at(
        self, url: str, method: str, query: Mapping[str, str] | None, body: object, headers: Mapping[str, str]
    ) -> bytes:
        try:
            async with asyncio.timeout(self.deadline_s):
                status, data = await self._exchange(url, method, query, body, headers)
        except RegistryError:
            raise
        except TimeoutError:
            late = f"the registry cannot be reached: it gave no whole answer within {self.deadline_s:g} s"
            raise RegistryError(late) from None
        except Exception as error:  # noqa: BLE001 - the transport, TLS and the token's issuer each have their own
            cause = f"{type(error).__name__}: {_first_cause(error)}"
            raise RegistryError("the registry cannot be reached", cause=self._redact(cause)) from None
        if status // 100 != 2:
            raise self._refusal(status, _json_in(data))
        return data

    async def _exchange(
        self, url: str, method: str, query: Mapping[str, str] | None, body: object, given: Mapping[str, str]
    ) -> tuple[int, bytes]:
        pool, data = self._pool, bytearray()
        headers = dict(given) | ({} if body is None else {"Content-Type": _MEDIA_TYPE})
        if pool.login and pool.login.bearer_auth_credentials_source:
            await pool.login.handle_bearer_auth(headers)
        content = None if body is None else json.dumps(body)
        async with pool.session.stream(method, url, params=query, headers=headers, content=content) as response:
            async for chunk in response.aiter_bytes():
                data += chunk
                if len(data) > MAX_REGISTRY_ANSWER_BYTES:
                    problem = f"the registry's answer is over the limit of {MAX_REGISTRY_ANSWER_BYTES:,} bytes"
                    raise RegistryError(problem, response.status_code)
        return response.status_code, bytes(data)

    def _refusal(self, status: int, found: object) -> RegistryError:
        if isinstance(found, dict):
            code, text = found.get("error_code"), found.get("message") or found.get("detail")
            # Apicurio 3 words its errors as RFC 7807 does.
            code = found.get("status") if code is None and "title" in found else code
        elif isinstance(found, str):
            code, text = None, found
        else:
            code, text = _NOT_JSON, "a page that is not the registry's"
        code = code if isinstance(code, int) else None
        return RegistryError(f"the registry answered {status}", status, code, cause=self._redact(str(text)))


def _json_in(data: bytes) -> object:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def _first_cause(error: BaseException) -> str:
    """The text of the innermost error, since the outer ones say only that every attempt to connect failed."""
    while inner := (error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__):
        if isinstance(error, ssl.SSLError):
            break
        error = inner
    return os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else str(error)
