"""What `run --plan` prints: the topics, subjects and ACLs that a run needs."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from gatekeeper.contract.model import Contract, ReaderSubject
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.formats.interface import InvalidSchema
from gatekeeper.formats.wire import FramingName
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.registry.http import RegistryError, answer_to
from gatekeeper.kafka.registry.kinds import open_store
from gatekeeper.kafka.registry.store import RegisteredSchema, SchemaStore, context_of
from gatekeeper.kafka.registry.subjects import Subjects
from gatekeeper.kafka.run_settings import Settings, topics_of, transactional_id
from gatekeeper.kafka.topic_specs import TopicSpec, output_requests
from gatekeeper.kafka.topics import TopicAdmin
from gatekeeper.limits import MAX_MIRRORED_VERSIONS
from gatekeeper.monitoring.logs import Logger


@dataclass(frozen=True)
class Grant:
    resource: str
    name: str
    operations: tuple[str, ...]
    prefixed: bool = False
    optional_for: str | None = None
    """What is given up without it, where the gate can do without."""


@dataclass(frozen=True)
class Plan:
    contract: str
    source: str
    group: str
    topics: list[tuple[TopicSpec, bool | None]]
    """Each output topic and whether it exists. None where that could not be found out."""
    subjects: list[Grant]
    acls: list[Grant]
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        topics = [asdict(spec) | {"exists": exists, "command": spec.command} for spec, exists in self.topics]
        return asdict(self) | {"topics": topics}


def _subject_grants(contract: Contract, connection: Connection, mirrored: bool) -> tuple[list[Grant], list[str]]:
    """With notes on what could not be found out. Only a registry can tell contexts and references."""
    subjects = Subjects.of(contract)
    if not contract.wire.has_registry:
        return [Grant("subject", each.subject, ("read",)) for each in contract.reader_subjects], []
    named = [ReaderSubject(subjects.source, "latest"), *contract.reader_subjects]
    full_names, referred, notes = [each.subject for each in named], set[str](), []
    if contract.wire.framing is FramingName.GLUE:
        notes.append(
            "In Glue a subject is a schema. To read one is glue:GetSchema*. To write one is glue:CreateSchema,"
            " glue:RegisterSchemaVersion and glue:UpdateSchema."
        )
    elif connection.registry.get("url"):
        api = open_store(connection, contract.wire)
        for place, wanted in enumerate(named):
            full_names[place], errors = answer_to(_find_references(api, wanted, referred, every_version=not place))
            notes += [f"Not every subject could be looked up. {error.message}" for error in errors]
    else:
        notes.append("With --schema-registry the plan also lists the subjects that the schemas refer to.")
    grants = [Grant("subject", name, ("read",)) for name in dict.fromkeys([*full_names, *sorted(referred)])]
    if mirrored:
        mirror = context_of(full_names[0]) + subjects.mirror
        grants.append(Grant("subject", mirror, ("read", "write"), False, "lookups by Connect and ksqlDB"))
    return grants, list(dict.fromkeys(notes))


async def _find_references(
    api: SchemaStore, wanted: ReaderSubject, referred: set[str], *, every_version: bool
) -> tuple[str, list[RegistryError]]:
    """Gives the subject's name with its context. A denied reference is listed, though not what lies behind it."""
    name, errors = wanted.subject, []
    try:
        stored = await api.version(name, wanted.version)
        name = (stored and stored.subject) or name
        versions = await api.history(name, MAX_MIRRORED_VERSIONS) if every_version else [stored] if stored else []
    except RegistryError as error:
        return name, [error]
    for reference in dict.fromkeys(reference for version in versions for reference in version.references):
        try:
            with suppress(InvalidSchema):
                await api.references(RegisteredSchema({}, (reference,)), context_of(name), referred)
        except RegistryError as error:
            errors.append(error)
            if error.is_transient:
                break
    return name, errors


def make_plan(contract: Contract, connection: Connection, settings: Settings, log: Logger, workers: int = 1) -> Plan:
    """Nothing is written. Without brokers, partition counts are unknown and so left out."""
    topics, group = topics_of(contract), settings.group_of(contract)
    subjects, notes = _subject_grants(contract, connection, settings.register_schemas and not settings.shadow)
    acls = [Grant("topic", topics.source, ("read",)), Grant("group", group, ("read",))]
    if settings.shadow:
        return Plan(contract.label, topics.source, group, [], subjects, acls, notes)
    stated = "transactional.id" in connection.kafka
    stem = transactional_id(connection, contract, group) if stated else group
    is_prefix = workers > 1 or not stated
    outputs = (topics.validated, topics.quarantine, topics.state)
    acls += [
        Grant("topic", topics.validated, ("write",)),
        Grant("topic", topics.quarantine, ("write",)),
        Grant("topic", topics.state, ("read", "write")),
        Grant("transactional_id", f"{stem}." if is_prefix else stem, ("write",), is_prefix),
        Grant("topic", topics.source, ("describe_configs",), False, "copying its settings"),
        *(Grant("topic", name, ("create", "describe_configs"), False, "creating and checking it") for name in outputs),
        Grant("topic", topics.validated, ("alter",), False, "following new partitions"),
        Grant("topic", topics.validated, ("alter_configs",), False, "lifting the broker's limits on timestamps"),
        Grant("topic", topics.quarantine, ("read",), False, "counting waiting records, and warning before they expire"),
    ]
    found: list[tuple[TopicSpec, bool | None]] = [(each.portable, None) for each in output_requests(topics)]
    if not connection.kafka.get("bootstrap.servers"):
        notes.append("With --bootstrap-servers the plan also gives the source's partition count and settings.")
    else:
        with LogReader(connection, group) as reader:
            try:
                admin = TopicAdmin(connection, reader, topics, log)
                found = [(spec, None) for spec in admin.specs()]
                notes += admin.advice
                found = [(spec, reader.partition_count(spec.name) is not None) for spec, _ in found]
            except EnvironmentFailure as error:
                # The plan is how people learn which ACLs to ask for, so it must not need them itself.
                notes.append(f"Not everything could be looked up. {error.message}")
    return Plan(contract.label, topics.source, group, found, subjects, acls, notes)
