"""Confluent's REST protocol, as far as Gatekeeper uses it, with what Karapace, Redpanda and Apicurio do otherwise."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Self, TypeVar
from urllib.parse import quote

from cachetools import LRUCache

from gatekeeper.formats.compatibility_modes import Mode
from gatekeeper.formats.framing import SchemaId
from gatekeeper.formats.interface import InvalidSchema
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.http import RegistryError, RegistryHttp, unless_refused, unrecognized_answer
from gatekeeper.limits import MAX_REFERENCES, MAX_WRITERS

_NO_SUBJECT, _NO_VERSION, _NO_SCHEMA = 40401, 40402, 40403
_NO_OWN_MODE = (40408, _NO_SUBJECT)
_NO_SUCH_ID = (_NO_SCHEMA, _NO_SUBJECT)
"""Apicurio 3 gives the second code for content whose last version has been deleted."""
_DEFINING_KEYS = ("schema", "schemaType", "references", "metadata", "ruleSet")
_DELETED_TOO = {"deleted": "true"}
_Result = TypeVar("_Result")


def context_of(subject: str | None) -> str:
    """`:.eu:` for `:.eu:rides-value`, and nothing for a subject of the default context."""
    name, colon, _ = (subject or "")[2:].partition(":")
    return f":.{name}:" if subject and subject.startswith(":.") and colon and name else ""


def in_context(context: str, subject: str) -> str:
    """A subject that names a context of its own keeps it."""
    return subject if context_of(subject) else context + subject.removeprefix(":.:")


@dataclass(frozen=True, eq=False)
class RegisteredSchema:
    """A schema as a registry holds it. Registries differ in how much they say about where."""

    definition: Mapping[str, Any] = field(repr=False)
    """The parts that decide its id, in the form that a registration sends."""
    references: tuple[tuple[str, int], ...] = ()
    id: int | None = None
    guid: str | None = None
    subject: str | None = None
    version: int | None = None
    highest_id: int | None = None
    """The highest id in its context, if that was asked for and the registry gives it."""

    @classmethod
    def of_text(cls, text: str) -> Self:
        return cls({"schema": text})

    @classmethod
    def of_answer(cls, answer: Any, **asked: Any) -> Self:
        def part(key: str, kind: type) -> Any:
            return answer[key] if isinstance(answer.get(key), kind) else asked.get(key)

        with _in_registry_form():
            if not isinstance(answer.get("schema"), str):
                raise RegistryError("the registry answered without a schema", 200)
            return cls(
                {key: answer[key] for key in _DEFINING_KEYS if answer.get(key) not in (None, [])},
                tuple((str(one["subject"]), int(one.get("version") or -1)) for one in answer.get("references") or ()),
                part("id", int),
                part("guid", str),
                part("subject", str),
                part("version", int),
                part("maxId", int),
            )

    @property
    def text(self) -> str:
        return str(self.definition["schema"])

    def has_id(self, schema_id: SchemaId) -> bool:
        return self.id == schema_id if isinstance(schema_id, int) else self.guid == str(schema_id)


class SharedAnswer(Generic[_Result]):
    """One piece of work for all who want its result at once. A result is kept for `fresh_s`, and a failure never."""

    def __init__(self, work: Callable[[], Awaitable[_Result]], fresh_s: float) -> None:
        self._work = work
        self._fresh_s = fresh_s
        self._task: asyncio.Future[_Result] | None = None
        self._stale_at = 0.0

    async def get(self) -> _Result:
        if self._task is None or (self._task.done() and self._task.get_loop().time() >= self._stale_at):
            self._task = asyncio.ensure_future(self._work())
            self._task.add_done_callback(self._ended)
        return await asyncio.shield(self._task)

    def _ended(self, task: "asyncio.Future[_Result]") -> None:
        failed = task.cancelled() or task.exception()
        self._stale_at = 0.0 if failed else task.get_loop().time() + self._fresh_s


class RegistryApi:
    """Every method raises RegistryError for any error answer that its docstring or result does not cover."""

    def __init__(self, connection: Connection) -> None:
        self._http = RegistryHttp(connection)
        self._referred: LRUCache[tuple[str, int], SharedAnswer[RegisteredSchema]] = LRUCache(MAX_WRITERS)

    async def schema(
        self, schema_id: SchemaId, subject: str, *, with_highest_id: bool = False
    ) -> RegisteredSchema | None:
        """None where the registry says that there is none. `subject` lets it look beyond its default context."""
        if isinstance(schema_id, int):
            query = {"subject": subject} | ({"fetchMaxId": "true"} if with_highest_id else {})
            found = await self._find(f"schemas/ids/{schema_id}", query, _NO_SUCH_ID)
            return None if found is None else RegisteredSchema.of_answer(found, id=schema_id)
        found = await self._find(f"schemas/guids/{schema_id}", None, _NO_SUCH_ID)
        return None if found is None else RegisteredSchema.of_answer(found, guid=str(schema_id))

    async def subjects_of(self, schema_id: int, subject: str) -> list[str] | None:
        """The subjects that hold a schema. None where the registry will not tell."""
        found = await unless_refused(
            self._http.request("GET", f"schemas/ids/{schema_id}/versions", {"subject": subject})
        )
        with _in_registry_form():
            return None if found is None else [str(each["subject"]) for each in found]

    async def is_karapace(self) -> bool:
        """Karapace's answers look like an older Confluent's, but only Karapace has this route."""
        return await unless_refused(self._http.request("GET", "_health")) is not None

    async def subjects(self) -> list[str]:
        """The subjects of every context, with the soft-deleted ones, whose ids still resolve."""
        return _list_of(str, await self._http.request("GET", "subjects", _DELETED_TOO))

    async def version_numbers(self, subject: str, *, deleted: bool = False) -> list[int]:
        """A subject's versions, oldest first."""
        found = await self._find(
            f"subjects/{_quoted(subject)}/versions", _DELETED_TOO if deleted else {}, [_NO_SUBJECT]
        )
        return [] if found is None else sorted(_list_of(int, found))

    async def version(
        self, subject: str, version: int | str = "latest", *, deleted: bool = False
    ) -> RegisteredSchema | None:
        """None where there is none. Confluent also looks in other contexts, and then names one in `subject`."""
        path = f"subjects/{_quoted(subject)}/versions/{_quoted(str(version))}"
        found = await self._find(path, _DELETED_TOO if deleted else {}, [_NO_SUBJECT, _NO_VERSION])
        return None if found is None else RegisteredSchema.of_answer(found, subject=subject)

    async def history(self, subject: str, most: int) -> list[RegisteredSchema]:
        """The newest live versions, oldest first."""
        found = [await self.version(subject, number) for number in (await self.version_numbers(subject))[-most:]]
        return [each for each in found if each]

    async def references(
        self, stored: RegisteredSchema, context: str, seen: set[str] | None = None
    ) -> list[RegisteredSchema]:
        """All that a schema of `context` refers to, each after those that it needs. `seen` gains their subjects."""
        places: set[tuple[str, int]] = set()
        ordered: list[RegisteredSchema] = []

        async def gather(parent: RegisteredSchema, context: str) -> None:
            for name, version in parent.references:
                place = in_context(context, name), version
                if place not in places:
                    if len(places) >= MAX_REFERENCES:
                        raise InvalidSchema(f"it refers to more than {MAX_REFERENCES} others")
                    places.add(place)
                    if seen is not None:
                        seen.add(place[0])
                    if place not in self._referred:
                        fresh_s = 0.0 if version < 0 else float("inf")
                        self._referred[place] = SharedAnswer(partial(self._reference, *place), fresh_s)
                    referred = await self._referred[place].get()
                    await gather(referred, context_of(referred.subject) or context_of(place[0]))
                    ordered.append(referred)

        await gather(stored, context)
        return ordered

    async def mode(self, subject: str) -> Mode:
        """The compatibility mode in force: the subject's own, its context's, or else the registry's."""
        for scope in filter(None, (subject, context_of(subject))):
            found = await self._find(f"config/{_quoted(scope)}", {"defaultToGlobal": "true"}, _NO_OWN_MODE)
            if found is not None:
                return _mode_in(found)
        return _mode_in(await self._http.request("GET", "config", {}))

    async def set_mode(self, subject: str, mode: Mode) -> None:
        await self._http.request("PUT", f"config/{_quoted(subject)}", body={"compatibility": str(mode)})

    async def register(self, subject: str, stored: RegisteredSchema) -> int:
        """With its definition unchanged, a schema keeps the id that it has in the subject's context."""
        return _id_in(await self._http.request("POST", f"subjects/{_quoted(subject)}/versions", body=stored.definition))

    async def id_under(self, subject: str, stored: RegisteredSchema) -> int | None:
        absent = [_NO_SUBJECT, _NO_VERSION, _NO_SCHEMA]
        found = await self._find(f"subjects/{_quoted(subject)}", None, absent, stored.definition)
        return None if found is None else _id_in(found)

    async def _find(
        self, path: str, query: Mapping[str, str] | None, absent: Container[int], body: object = None
    ) -> Any:
        """None where the registry itself, and not a proxy before it, answers 404 with one of the `absent` codes."""
        try:
            return await self._http.request("GET" if body is None else "POST", path, query, body)
        except RegistryError as error:
            if error.status == 404 and error.code in absent:
                return None
            raise

    async def _reference(self, subject: str, version: int) -> RegisteredSchema:
        """No registry lets a schema outlive what it refers to, so one that seems absent is being withheld."""
        place = f"{subject} version {'latest' if version < 0 else version}"
        hint = f"let the gate read the subject {subject}; some registries call a subject absent when they deny it"
        try:
            found = await self.version(subject, "latest" if version < 0 else version, deleted=True)
        except RegistryError as error:
            raise error.with_remark(f"asked for the reference {place}", None if error.is_transient else hint) from None
        if found is None:
            raise RegistryError(f"the registry does not show {place}, which a schema refers to", 404, hint=hint)
        return found


def _list_of(kind: type[_Result], answer: object) -> list[_Result]:
    if not isinstance(answer, list) or not all(isinstance(each, kind) for each in answer):
        raise unrecognized_answer()
    return answer


def _mode_in(answer: Any) -> Mode:
    with _in_registry_form():
        return Mode(answer.get("compatibilityLevel") or answer["compatibility"])


def _id_in(answer: Any) -> int:
    with _in_registry_form():
        return int(answer["id"])


def _quoted(name: str) -> str:
    """A name of only dots is escaped too, or it would be taken for a step up the URL's path."""
    return quote(name, safe="", errors="replace") if name.strip(".") else "%2E" * len(name)


@contextmanager
def _in_registry_form() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise unrecognized_answer() from None
