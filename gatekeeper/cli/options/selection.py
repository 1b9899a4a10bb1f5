"""The flags that choose among quarantined records."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.options.shared import GateFlags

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
        from gatekeeper.quarantine.episode_names import incident_of, read_episodes
        from gatekeeper.quarantine.filters import with_episodes

        selection = self.selection()
        contract, group = gate.load(contract_file)
        ids = frozenset(map(incident_of, selection.incidents))
        if ids == selection.incidents:
            return contract, group, selection
        with open_reader(gate.connect(), group) as reader:
            return contract, group, with_episodes(selection, read_episodes(reader, contract, group, ids))

    def selection(self) -> "Selection":
        """For a command that has no `--incident`. The others use `load`."""
        from gatekeeper.quarantine.filters import selection_of

        single = {"since": self.since, "until": self.until, "offsets": self.offsets}
        return selection_of(
            {
                **{name: [text] for name, text in single.items() if text is not None},
                "reason": self.reasons or (),
                "field": self.fields or (),
                "incident": self.incidents or (),
                "key": self.keys or (),
                "partition": [*map(str, self.partitions or ())],
                "schema-id": self.schema_ids or (),
                "header": self.headers or (),
            }
        )
