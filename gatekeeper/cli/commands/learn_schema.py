"""`gatekeeper learn` from a schema alone."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import typer

from gatekeeper.cli.options.shared import ConnectionFlags, Format
from gatekeeper.cli.output.writing import write_file
from gatekeeper.contract.diagnostics import ContractError
from gatekeeper.contract.loader import contract_to_refit
from gatekeeper.contract.model import ReaderSubject
from gatekeeper.errors import UnusableInput
from gatekeeper.formats.interface import ParsedSchema
from gatekeeper.formats.known import BY_SCHEMA_SUFFIX
from gatekeeper.learn.from_schema import draft_contract, schema_file
from gatekeeper.wording import counted, listing, printable


@dataclass(frozen=True)
class Keys:
    """What the flags put into the contract."""

    topic: str | None
    event_time: str | None
    window_size: int | None


def source_of(file: Path | None, subject: str | None, update: bool) -> Path | str | None:
    """The schema's file or subject. None where there is history to learn from."""
    if file and subject:
        raise UnusableInput("both a FILE and --subject are given", "leave out one of them")
    source = subject or (file if file and file.suffix.lower() in BY_SCHEMA_SUFFIX else None)
    if source and update:
        raise UnusableInput("--update needs history, and a schema has none", "name a file of records, or a --topic")
    return source


def fetch(source: Path | str, reach: ConnectionFlags) -> ParsedSchema:
    return schema_file(source)[0] if isinstance(source, Path) else _of_subject(source, reach)


def _of_subject(subject: str, reach: ConnectionFlags) -> ParsedSchema:
    from gatekeeper.kafka.registry.client import Registry

    registry = Registry(reach.connect(kafka_needed=False), subject)
    try:
        return registry.reader(ReaderSubject(subject, "latest")).schema
    except UnusableInput as error:
        raise UnusableInput(printable(error.message), "a topic's subject is usually TOPIC-value") from None


def learn_from(schema: ParsedSchema, source: Path | str, path: Path, given: Keys, output: Format) -> None:
    name = re.sub(r"[^\w.-]", "_", path.stem).lstrip(".-")[:100] or "contract"
    subjects_topic = source.removesuffix("-value") if isinstance(source, str) and source.endswith("-value") else None
    stated = {"topic": given.topic or subjects_topic, "event_time": given.event_time}
    keys = {key: value for key, value in stated.items() if value}
    draft = draft_contract(schema, name, keys, given.window_size)
    if not draft.fields:
        raise UnusableInput(printable(f"{source} has no field that a contract can name"), "give the schema of a record")
    contract = contract_to_refit(draft.text, path)
    if isinstance(source, Path):
        reader = Path(os.path.relpath(source.resolve(), path.resolve().parent)).as_posix()
        with_reader = draft_contract(schema, name, keys | {"reader_schemas": reader}, given.window_size)
        # A field that only some branches of a union have is optional, and as a reader the schema has no default for it.
        with suppress(ContractError):
            contract, draft = contract_to_refit(with_reader.text, path), with_reader
    write_file(path, draft.text.encode(), "-o")
    if output is Format.JSON:
        typer.echo(json.dumps({"contract": contract.label, "fields": draft.fields, "left_out": draft.left_out}))
        return
    lines = [f"Wrote {path} from {source}: {counted(len(draft.fields), 'field')}, with no bounds and no profile."]
    lines += [f"Left out, as no one type stands for them: {listing(draft.left_out)}"] if draft.left_out else []
    lines.append("Add units and bounds. Once there is history, `gatekeeper learn --update` adds a profile.")
    typer.echo("\n".join(map(printable, lines)))
