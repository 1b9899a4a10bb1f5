"""The flags that choose among quarantined records."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

import typer

from gatekeeper.cli.options.shared import parse_time_ms
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Reason
from gatekeeper.wording import did_you_mean

if TYPE_CHECKING:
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
        list[str] | None, typer.Option("--incident", metavar="ID", help="Only records of this incident. Repeatable.")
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

    def selection(self) -> "Selection":
        from gatekeeper.quarantine.entries import Selection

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
            frozenset(map(_incident, self.incidents or ())),
            frozenset(map(_key, self.keys or ())),
            frozenset(self.partitions or ()),
            first,
            last,
            frozenset(map(_schema_id, self.schema_ids or ())),
        )


def _reason(text: str) -> Reason:
    try:
        return Reason(text)
    except ValueError:
        hint = did_you_mean(text, Reason, f"the reasons are {', '.join(Reason)}")
        raise UnusableInput(f"--reason {text!r} is not a reason", hint) from None


def _incident(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{8}", text):
        hint = "an id is 8 hexadecimal digits; `gatekeeper quarantine summary` lists them"
        raise UnusableInput(f"--incident {text!r} is not an incident's id", hint)
    return text.lower()


def _key(text: str) -> bytes:
    if not text.startswith("hex:"):
        return text.encode(errors="surrogateescape")
    try:
        return bytes.fromhex(text.removeprefix("hex:"))
    except ValueError:
        raise UnusableInput(f"--key {text!r} is not hexadecimal", "write two digits a byte, such as hex:00ff") from None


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
