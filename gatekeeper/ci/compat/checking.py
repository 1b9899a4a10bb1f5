"""Gathers a new schema's earlier versions, from files, git or the registry, and checks it against them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gatekeeper.charsets import read_text
from gatekeeper.ci.compat.report import CompatReport, SchemaVersion, compat_report
from gatekeeper.ci.revisions import opened
from gatekeeper.contract.model import Contract, ReaderSubject
from gatekeeper.errors import EnvironmentFailure, UnusableInput
from gatekeeper.formats.avro.schema import parse_schema, root_of
from gatekeeper.formats.compatibility_modes import Mode
from gatekeeper.formats.interface import InvalidSchema, UndefinedType
from gatekeeper.limits import MAX_SCHEMA_CHARS

if TYPE_CHECKING:
    from gatekeeper.kafka.connection import Connection


def check_schema(
    new: str,
    old: Sequence[str],
    references: Sequence[Path],
    subject: str | None,
    mode: Mode | None,
    contract: Contract | None,
    connect: Callable[[], "Connection"] | None,
) -> CompatReport:
    """`new` and `old` are files or git's REF:PATH. Without `connect` no registry is asked."""
    mode = mode or (contract.compatibility if contract else None)
    defined = [_text_of(file, str(file)) for file in references]
    text, candidate = _read(new, defined)
    history = [_read(each, defined)[1] for each in old if not _is_first_version(each, new)]
    if connect:
        mode, history, contract = _from_registry(connect(), subject, mode, history, contract)
    try:
        return compat_report(candidate, text, history, mode or Mode.BACKWARD, contract)
    except RecursionError:
        raise UnusableInput("the schemas refer to themselves too deeply to be compared") from None


def _read(argument: str, references: list[str]) -> tuple[str, SchemaVersion]:
    with opened(argument) as source:
        text = _text_of(source.path, argument)
    try:
        return text, SchemaVersion(argument, parse_schema(text, references))
    except InvalidSchema as error:
        undefined = isinstance(error, UndefinedType)
        hint = "name the file that defines it with --reference" if undefined else "give the whole .avsc"
        raise UnusableInput(f"{argument} is not a usable Avro schema: {error}", hint) from None


def _is_first_version(old: str, new: str) -> bool:
    with opened(old) as source:
        return source.predates(Path(new))


def _text_of(file: Path, label: str) -> str:
    try:
        return read_text(file, MAX_SCHEMA_CHARS)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UnusableInput(f"{label} cannot be read: {cause}", "give the path of an .avsc file") from None


def _from_registry(
    connection: "Connection",
    subject: str | None,
    mode: Mode | None,
    history: list[SchemaVersion],
    contract: Contract | None,
) -> tuple[Mode | None, list[SchemaVersion], Contract | None]:
    from gatekeeper.kafka.registry.client import Registry
    from gatekeeper.kafka.registry.http import LOGIN_HINT, RegistryError

    registry = Registry(connection, "")
    try:
        if subject:
            numbers = registry.versions(subject)
            mode = mode or registry.mode(subject)
            wanted = numbers if mode and mode.transitive else numbers[-1:]
            fetched = (registry.reader(ReaderSubject(subject, str(number))) for number in wanted)
            history = [SchemaVersion(each.label, root_of(each.schema)) for each in fetched]
        if contract:
            readers = tuple(map(registry.reader, contract.reader_subjects))
            contract = replace(contract, readers=contract.readers + readers, reader_subjects=())
    except RegistryError as error:
        raise EnvironmentFailure(error.message, error.hint or LOGIN_HINT) from None
    return mode, history, contract
