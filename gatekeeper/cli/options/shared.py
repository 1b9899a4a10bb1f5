"""Arguments and flags that several commands share."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from gatekeeper.kafka.connection import Connection


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="Print for people, or for programs.")]
ContractArgument = Annotated[Path, typer.Argument(metavar="CONTRACT", help="The contract's file.", show_default=False)]
ContractsArgument = Annotated[
    list[Path], typer.Argument(metavar="CONTRACT...", help="Contract files, or folders of them.", show_default=False)
]
CatalogOption = Annotated[
    Path, typer.Option("--catalog", envvar="GATEKEEPER_CATALOG", metavar="FOLDER", help="The catalog's folder.")
]

BootstrapOption = Annotated[
    str | None,
    typer.Option(
        "--bootstrap-servers", envvar="GATEKEEPER_BOOTSTRAP_SERVERS", metavar="HOST:PORT,...", help="Kafka's brokers."
    ),
]
RegistryOption = Annotated[
    str | None,
    typer.Option("--schema-registry", envvar="GATEKEEPER_SCHEMA_REGISTRY", metavar="URL", help="The schema registry."),
]
KafkaConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--kafka-config",
        envvar="GATEKEEPER_KAFKA_CONFIG",
        metavar="FILE",
        help="A librdkafka properties file. Keys that start `schema.registry.` configure the registry's client.",
    ),
]
PropertiesOption = Annotated[
    list[str] | None,
    typer.Option(
        "-X",
        metavar="KEY=VALUE",
        help="One more property; repeat it for several. GATEKEEPER_X holds one per line.",
        show_default=False,
    ),
]
ApplyOption = Annotated[bool, typer.Option("--apply", help="Do it. Without this, nothing is written.")]
NoteOption = Annotated[str, typer.Option("--note", metavar="TEXT", help="Why. It is kept with your name.")]
GroupOption = Annotated[
    str | None,
    typer.Option(
        "--group",
        envvar="GATEKEEPER_GROUP",
        metavar="GROUP",
        help="The gate's consumer group; {name} stands for the contract's name. [default: gatekeeper.{name}]",
    ),
]


@dataclass(frozen=True)
class ConnectionFlags:
    bootstrap: BootstrapOption = None
    registry_url: RegistryOption = None
    config_file: KafkaConfigOption = None
    properties: PropertiesOption = None

    def connect(self, *, kafka_needed: bool = True) -> "Connection":
        from gatekeeper.kafka.connection import connect

        return connect(self.bootstrap, self.registry_url, self.config_file, self.properties, kafka_needed=kafka_needed)
