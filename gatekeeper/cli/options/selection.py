"""The flags that choose among quarantined records."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

import typer

from gatekeeper.cli.options.shared import GateFlags, parse_time_ms
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Reason
from gatekeeper.wording import did_you_mean

if TYPE_CHECKING:
    from gatekeeper.contract.model import Contract
    from gatekeeper.quarantine.entries import Selection

SinceOption = Annotated[
    str | None,
    typer.Option("--since", metavar="TIME", help="Only records produced from this time on: ISO 8601, or such as 2h."),
]
UntilOption = Annotated[
    str | None, typer.Option("--until", metavar="TIME", help="Only records produced before this time.")
]
PartitionOption = Annotated[
    list[int] | None,
    typer.Option("--partition", min=0, metavar="N", help="Only records from this source partition. Repeatable."),
]
OffsetsOption = Annotated[
    str | None,
    typer.Option("--offsets", metavar="FIRST..LAST", help="Only these source offsets: 7, 7..9, 7.. or ..9."),
]


@dataclass(frozen=True)
class Filters:
    since: SinceOption = None
    until: UntilOption = None
    reasons: Annotated[
        list[str] | None,
        typer.Option(
            "--reason", metavar="CODE", help="Only records whose first violation has this reason. Repeatable."
        ),
    ] = None
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field", metavar="FIELD", help="Only records whose first violation is of this field. Repeatable."
        ),
    ] = None
    incidents: Annotated[
        list[str] | None,
        typer.Option(
            "--incident", metavar="ID", help="Only records of this incident, or of its episode ID.SUFFIX. Repeatable."
        ),
    ] = None
    keys: Annotated[
        list[str] | None,
        typer.Option("--key", metavar="KEY", help="Only records with this key: text, or hex:00ff. Repeatable."),
    ] = None
    partitions: PartitionOption = None
    offsets: OffsetsOption = None
    schema_ids: Annotated[
        list[str] | None,
        typer.Option("--schema-id", metavar="ID", help="Only records written with this schema id or GUID. Repeatable."),
    ] = None
    headers: Annotated[
        list[str] | None,
        typer.Option(
            "--header", metavar="NAME=VALUE", help="Only records sent with this header: text, or hex:00ff. Repeatable."
        ),
    ] = None

    def load(self, contract_file: Path, gate: GateFlags) -> tuple["Contract", str, "Selection"]:
        """The contract, its group and the selection. It asks Kafka only where `--incident` names an episode."""
        from gatekeeper.quarantine.entries import open_reader
        from gatekeeper.quarantine.episode_names import incident_of, named, read_episodes

        selection = self.selection()
        contract, group = gate.load(contract_file)
        names, ids = sorted(selection.incidents), frozenset(map(incident_of, selection.incidents))
        if ids == selection.incidents:
            return contract, group, selection
        with open_reader(gate.connect(), group) as reader:
            known = read_episodes(reader, contract, group, ids)
        found = [each for name in names for each in named(name, known)]
        episodes = frozenset(each for each in found if each.incident not in names)
        return contract, group, replace(selection, incidents=ids, episodes=episodes)

    def selection(self) -> "Selection":
        """For a command that has no `--incident`. The others use `load`."""
        from gatekeeper.quarantine.entries import Selection
        from gatekeeper.quarantine.episode_names import checked_name

        since_ms = None if self.since is None else parse_time_ms(self.since, "--since")
        until_ms = None if self.until is None else parse_time_ms(self.until, "--until")
        if since_ms is not None and until_ms is not None and since_ms >= until_ms:
            raise UnusableInput(f"--since {self.since} is not before --until {self.until}", "swap them, or remove one")
        first, last = (None, None) if self.offsets is None else _offsets(self.offsets)
        return Selection(
            since_ms,
            until_ms,
            frozenset(map(_reason, self.reasons or ())),
            frozenset(self.fields or ()),
            frozenset(map(checked_name, self.incidents or ())),
            frozenset(_bytes(key, "--key") for key in self.keys or ()),
            frozenset(self.partitions or ()),
            first,
            last,
            frozenset(map(_schema_id, self.schema_ids or ())),
            frozenset(map(_header, self.headers or ())),
        )


def _reason(text: str) -> Reason:
    try:
        return Reason(text)
    except ValueError:
        hint = did_you_mean(text, Reason, f"the reasons are {', '.join(Reason)}")
        raise UnusableInput(f"--reason {text!r} is not a reason", hint) from None


def _header(text: str) -> tuple[str, bytes]:
    from gatekeeper.kafka.headers import VERDICT_HEADERS

    name, has_value, value = text.partition("=")
    if not (name and has_value):
        raise UnusableInput(f"--header {text!r} is not NAME=VALUE", "write such as x-host=pod-2")
    if name in VERDICT_HEADERS:
        hint = "--header reads those of the producer; --reason, --field and --incident read the gate's"
        raise UnusableInput(f"--header {name} is one that the gate adds", hint)
    return name, _bytes(value, "--header")


def _bytes(text: str, flag: str) -> bytes:
    if not text.startswith("hex:"):
        return text.encode(errors="surrogateescape")
    try:
        return bytes.fromhex(text.removeprefix("hex:"))
    except ValueError:
        raise UnusableInput(
            f"{flag} {text!r} is not hexadecimal", "write two digits a byte, such as hex:00ff"
        ) from None


def _offsets(text: str) -> tuple[int | None, int | None]:
    match = re.fullmatch(r"([0-9]{1,19})?(\.\.([0-9]{1,19})?)?", text)
    if not match or not (match[1] or match[3]):
        raise UnusableInput(f"--offsets {text!r} is not a range of offsets", "write 7, 7..9, 7.. or ..9")
    first, last = (int(end) if end else None for end in (match[1], match[3] if match[2] else match[1]))
    if first is not None and last is not None and first > last:
        raise UnusableInput(f"--offsets {text} ends before it starts", f"write {last}..{first}")
    return first, last


def _schema_id(text: str) -> int | UUID:
    try:
        return int(text) if re.fullmatch(r"[0-9]{1,10}", text) else UUID(text)
    except ValueError:
        raise UnusableInput(f"--schema-id {text!r} is neither a number nor a GUID") from None
