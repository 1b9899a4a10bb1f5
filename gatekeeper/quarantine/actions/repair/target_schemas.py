"""Finds a schema, and its id, for repaired records that their own schema cannot hold."""

from collections.abc import Iterator
from functools import cached_property
from uuid import UUID

from gatekeeper.charsets import read_text
from gatekeeper.contract.model import Contract
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.findings.finding import Finding
from gatekeeper.formats.framing import GlobalId, SchemaId
from gatekeeper.formats.interface import ParsedSchema
from gatekeeper.formats.known import format_of_body
from gatekeeper.formats.wire import FramingName, IdKind, Wire
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.registry.http import RegistryError, answer_to
from gatekeeper.kafka.registry.mirror import SubjectMirror
from gatekeeper.kafka.registry.store import RegisteredSchema, context_of, in_context
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.limits import MAX_SCHEMA_CHARS

_UNREGISTERED = 2**32 - 1024
"""From here up, ids stand for schemas that a dry run would have had to register. No registry gives them out."""


class RepairRegistry(Registry):
    """It also resolves the ids of the schemas that it has chosen, whether or not a lookup would find them."""

    def __init__(
        self, connection: Connection, contract: Contract, group: str | None = None, *, may_register: bool
    ) -> None:
        topics, subject = topics_of(contract), contract.document.subject
        super().__init__(
            connection, topics.source, group, wire=contract.wire, subject=subject, validated=topics.validated
        )
        self.topics = topics
        self._contract = contract
        self._may_register = may_register
        self._stand_ins: dict[SchemaId, ParsedSchema] = {}
        self._foreign: dict[str, RegisteredSchema] = {}
        self.mirror = SubjectMirror(self)

    def lookup(self, schema_id: SchemaId) -> ParsedSchema | Finding:
        return self._stand_ins.get(schema_id) or super().lookup(schema_id)

    def choices(self) -> Iterator[tuple[ParsedSchema, SchemaId | None, str]]:
        """The schemas that could be the contract's, best first, each with its id if it has one, and its label.

        These are its `reader_schemas`, and after them the versions of the source's subject from the newest back.
        """
        for reader in self._contract.readers:
            yield reader.schema, None, reader.label
        for wanted in self._contract.reader_subjects:
            stored = answer_to(self.api.version(wanted.subject, wanted.version))
            if stored and context_of(stored.subject) != self._context:
                # Its id stands for another schema, or for none, where the topic's consumers look.
                reader = self.reader(wanted)
                self._foreign[reader.label] = stored
                yield reader.schema, None, reader.label
            else:
                yield from self._choice(stored)
        source = in_context(self._context, self.subjects.source)
        for number in reversed(answer_to(self.api.version_numbers(source))):
            yield from self._choice(answer_to(self.api.version(source, number)))

    def id_of_reader(self, schema: ParsedSchema, label: str) -> SchemaId:
        """A reader's schema that no producer has registered goes under the validated topic's subject."""
        source, mirror = in_context(self._context, self.subjects.source), self._context + self.subjects.mirror
        path, wire = self._contract.path.parent / label, self._contract.wire
        stored = self._foreign.get(label) or RegisteredSchema.of_text(
            read_text(path, MAX_SCHEMA_CHARS), format_of_body(wire.body)
        )
        if (schema_id := answer_to(self.api.id_under(source, stored))) is not None:
            return schema_id
        if not self._may_register:
            stand_in = _as_id(_UNREGISTERED + len(self._stand_ins), wire)
            self._stand_ins[stand_in] = schema
            return stand_in
        try:
            schema_id = answer_to(self.api.register(mirror, stored))
        except RegistryError as error:
            if error.is_transient:
                raise
            raise EnvironmentFailure(
                f"{label} cannot be registered under {mirror}",
                f"repaired records need its id; register it under {source}",
                cause=error.message,
            ) from None
        # A lookup by the source's subject would not find it in a named context.
        self._stand_ins[schema_id] = schema
        self.mirror.seen.add(schema_id)
        return schema_id

    @cached_property
    def _context(self) -> str:
        """The registry context of the records' own schemas, or else of the source's subject."""
        writer = self.any_writer()
        return answer_to(self.search.context(writer)) if writer else context_of(self.full_name(self.subjects.source))

    def _choice(self, stored: RegisteredSchema | None) -> Iterator[tuple[ParsedSchema, SchemaId, str]]:
        if stored and (schema_id := stored.schema_id) is not None:
            schema = answer_to(self.search.parsed(stored, schema_id)).parsed
            if not isinstance(schema, Finding):
                self._stand_ins[schema_id] = schema
                yield schema, schema_id, f"schema {schema_id}"


def _as_id(number: int, wire: Wire) -> SchemaId:
    """Of the kind that the wire's frames carry."""
    if wire.framing is FramingName.GLUE:
        return UUID(int=number)
    return GlobalId(number) if wire.id is IdKind.GLOBAL else number
