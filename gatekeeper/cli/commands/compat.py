"""`gatekeeper compat`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.options.shared import KafkaConfigOption, PropertiesOption, RegistryOption
from gatekeeper.cli.output.diagnostics import FindingsFormat, FindingsFormatOption, StrictOption, finish
from gatekeeper.errors import EnvironmentFailure, UnusableInput
from gatekeeper.formats.modes import Mode

if TYPE_CHECKING:
    from gatekeeper.contract.model import Contract
    from gatekeeper.formats.avro.compatibility.history import Version
    from gatekeeper.kafka.connection import Connection


def compat(
    new: Annotated[str, typer.Argument(metavar="NEW.avsc", help="The schema that is about to ship.")],
    old: Annotated[
        list[str] | None,
        typer.Argument(metavar="[OLD.avsc]...", help="Earlier schemas, oldest first: files, or git's REF:PATH."),
    ] = None,
    mode: Annotated[
        Mode | None,
        typer.Option(
            "--mode",
            case_sensitive=False,
            metavar="MODE",
            help=f"One of {', '.join(Mode)}. [default: the contract's, the subject's, or BACKWARD]",
        ),
    ] = None,
    contract_path: Annotated[
        Path | None,
        typer.Option("--contract", metavar="CONTRACT", help="Also say whether its gate would quarantine the records."),
    ] = None,
    subject: Annotated[
        str | None, typer.Option("--subject", metavar="SUBJECT", help="Take the earlier schemas from the registry.")
    ] = None,
    references: Annotated[
        list[Path] | None,
        typer.Option(
            "--reference", metavar="FILE", help="A schema that defines types which the files use; repeatable."
        ),
    ] = None,
    registry_url: RegistryOption = None,
    config_file: KafkaConfigOption = None,
    properties: PropertiesOption = None,
    output: FindingsFormatOption = FindingsFormat.TEXT,
    strict: StrictOption = False,
) -> None:
    """Check a schema as a registry would, and warn of what a registry passes. Exits 1 on a break."""
    from gatekeeper.cli.output.compat import compat_report
    from gatekeeper.contract.loader import load_contract
    from gatekeeper.formats.avro.compatibility.history import against_history
    from gatekeeper.formats.avro.compatibility.places import Places

    if old and subject:
        raise UnusableInput("both earlier files and --subject are given", "take the history from one of them")
    if not (old or subject or contract_path):
        raise UnusableInput(f"there is nothing to compare {new} with", "add earlier schemas, --subject or --contract")
    contract = load_contract(contract_path) if contract_path else None
    mode = mode or (contract.compatibility if contract else None)
    defined = [_text_of(file, str(file)) for file in references or ()]
    text, candidate = _read(new, defined)
    history = [_read(each, defined)[1] for each in old or () if not _is_first_version(each, new)]
    if subject or (contract and contract.reader_subjects and (registry_url or config_file or properties)):
        from gatekeeper.kafka.connection import connect

        connection = connect(None, registry_url, config_file, properties, kafka_needed=False)
        mode, history, contract = _from_registry(connection, subject, mode, history, contract)
    try:
        outcome = against_history(candidate.schema, history, mode or Mode.BACKWARD)
        report = compat_report(candidate, Places(text, candidate.schema), history, outcome, contract)
    except RecursionError:
        raise UnusableInput("the schemas refer to themselves too deeply to be compared") from None
    finish(replace(report, strict=strict), output)


def _read(argument: str, references: list[str]) -> tuple[str, "Version"]:
    from gatekeeper.ci.revisions import opened
    from gatekeeper.formats.avro.compatibility.history import Version
    from gatekeeper.formats.avro.schema import InvalidSchema, parse_schema

    with opened(argument) as source:
        text = _text_of(source.path, argument)
    try:
        return text, Version(argument, parse_schema(text, references))
    except InvalidSchema as error:
        undefined = "without defining it" in str(error)
        hint = "name the file that defines it with --reference" if undefined else "give the whole .avsc"
        raise UnusableInput(f"{argument} is not a usable Avro schema: {error}", hint) from None


def _is_first_version(old: str, new: str) -> bool:
    """Whether `old` is the new file itself, at a commit from before it was added."""
    from gatekeeper.ci.revisions import opened

    with opened(old) as source:
        return (
            not source.path.exists()
            and source.original is not None
            and source.original.resolve() == Path(new).resolve()
        )


def _text_of(file: Path, label: str) -> str:
    from gatekeeper.charsets import read_text
    from gatekeeper.limits import MAX_SCHEMA_CHARS

    try:
        return read_text(file, MAX_SCHEMA_CHARS)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UnusableInput(f"{label} cannot be read: {cause}", "give the path of an .avsc file") from None


def _from_registry(
    connection: "Connection",
    subject: str | None,
    mode: Mode | None,
    history: list["Version"],
    contract: "Contract | None",
) -> tuple[Mode | None, list["Version"], "Contract | None"]:
    from gatekeeper.contract.model import ReaderSubject
    from gatekeeper.formats.avro.compatibility.history import Version
    from gatekeeper.kafka.registry.client import Registry
    from gatekeeper.kafka.registry.http import LOGIN_HINT, RegistryError

    registry = Registry(connection, "")
    try:
        if subject:
            numbers = registry.versions(subject)
            mode = mode or registry.mode(subject)
            wanted = numbers if mode and mode.transitive else numbers[-1:]
            fetched = (registry.reader(ReaderSubject(subject, str(number))) for number in wanted)
            history = [Version(each.label, each.schema) for each in fetched]
        if contract:
            readers = tuple(map(registry.reader, contract.reader_subjects))
            contract = replace(contract, readers=contract.readers + readers, reader_subjects=())
    except RegistryError as error:
        raise EnvironmentFailure(error.message, error.hint or LOGIN_HINT) from None
    return mode, history, contract
