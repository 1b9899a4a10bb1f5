"""Arguments and flags that several commands share, and how their values are parsed."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.errors import UnusableInput

if TYPE_CHECKING:
    from gatekeeper.contract.model import Contract
    from gatekeeper.kafka.connection import Connection


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class FindingsFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    JUNIT = "junit"
    GITHUB = "github"


FindingsFormatOption = Annotated[
    FindingsFormat, typer.Option("--format", help="Print for people, programs, test reports or GitHub Actions.")
]
StrictOption = Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")]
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
MskIamOption = Annotated[
    str | None,
    typer.Option(
        "--aws-msk-iam",
        envvar="GATEKEEPER_AWS_MSK_IAM",
        metavar="REGION",
        help="Sign in to Amazon MSK in this region by IAM, with the default AWS credentials.",
    ),
]
ApplyOption = Annotated[bool, typer.Option("--apply", help="Do it. Without this, nothing is written.")]
NoteOption = Annotated[str, typer.Option("--note", metavar="TEXT", help="Why. It is kept with your name.")]


@dataclass(frozen=True)
class ConnectionFlags:
    bootstrap: BootstrapOption = None
    registry_url: RegistryOption = None
    config_file: KafkaConfigOption = None
    properties: PropertiesOption = None
    aws_msk_iam: MskIamOption = None

    def connect(self, *, kafka_needed: bool = True) -> "Connection":
        from gatekeeper.kafka.connection import connect

        return connect(
            self.bootstrap,
            self.registry_url,
            self.config_file,
            self.properties,
            kafka_needed=kafka_needed,
            aws_msk_iam=self.aws_msk_iam,
        )


@dataclass(frozen=True)
class GateFlags(ConnectionFlags):
    """Where a contract's gate runs."""

    group: Annotated[
        str | None,
        typer.Option(
            envvar="GATEKEEPER_GROUP",
            metavar="GROUP",
            help="The gate's consumer group; {name} stands for the contract's name. [default: gatekeeper.{name}]",
        ),
    ] = None

    def load(self, contract_file: Path) -> tuple["Contract", str]:
        """The contract, and the name of its gate's consumer group."""
        from gatekeeper.contract.loader import load_contract
        from gatekeeper.kafka.run_settings import group_name

        contract = load_contract(contract_file)
        return contract, group_name(contract, self.group)


def parse_address(text: str, flag: str) -> tuple[str, int]:
    """HOST:PORT. Without a host it is loopback."""
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65_535:
        raise UnusableInput(f"{flag} {text!r} is not an address", "write HOST:PORT, such as 0.0.0.0:9464")
    return host.strip("[]") or "127.0.0.1", int(port)
