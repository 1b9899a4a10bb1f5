"""What every action of an operator offers, and how one is written as a command."""

import secrets
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

from gatekeeper.contract.model import Contract, Topics
from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import group_name, topics_of
from gatekeeper.limits import MAX_NOTE_CHARS
from gatekeeper.quarantine.entries import Selection
from gatekeeper.quarantine.filters import texts_of
from gatekeeper.state.decisions import Actor, Decision, DecisionKind
from gatekeeper.state.episodes import GroupState

_Report = TypeVar("_Report")


@dataclass(frozen=True)
class OperatorAction(ABC, Generic[_Report]):
    """Something that an operator may decide to do. Making one contacts nothing, and refuses what makes no sense."""

    contract: Contract
    group: str
    """The consumer group of the contract's gates. An action never joins it."""
    _: KW_ONLY
    note: str = ""
    """Why. It is kept with the decision."""

    def __post_init__(self) -> None:
        if len(self.note) > MAX_NOTE_CHARS:
            hint = f"keep to {MAX_NOTE_CHARS:,}, and link to the rest"
            raise UnusableInput(f"--note has {len(self.note):,} characters", hint)

    @property
    def topics(self) -> Topics:
        return topics_of(self.contract)

    @abstractmethod
    def plan(self, connection: Connection) -> _Report:
        """What `apply` would do now. It writes nothing, to Kafka or to the registry."""

    @abstractmethod
    def apply(self, connection: Connection, actor: Actor) -> _Report:
        """Do it, and store the decision under the actor's name. Applying it again does no harm."""

    @abstractmethod
    def words(self) -> tuple[str, list[str]]:
        """The name of its command, and the arguments that follow the contract."""

    def command(self) -> str:
        """For a shell. Where the command is a dry run without `--apply`, that flag is left for the operator to add."""
        name, arguments = self.words()
        return command_line(self.contract, self.group, name, [*arguments, *flags({"--note": self.note})])

    def _signed(self, kind: DecisionKind, actor: Actor) -> Decision:
        """For an action that commands gates. Those that write the ledger are signed there."""
        return Decision(secrets.token_hex(8), kind, actor.name, actor.at, self.note.strip(), self.contract.label)

    def _gate_state(self, reader: LogReader) -> GroupState:
        """For an action that needs gates. A missing topic is an error, since that is often a wrong cluster."""
        for topic in (self.topics.state, self.topics.source):
            reader.partitions(topic)
        return GroupState.load(reader, self.topics, self.group)


def command_line(contract: Contract, group: str, name: str, arguments: Iterable[str] = ()) -> str:
    """Connection flags are left to the environment, since they may hold a password and pages get passed on."""
    other_group = flags({"--group": None if group == group_name(contract, None) else group})
    return f"gatekeeper {name} {shlex.join([str(contract.path), *arguments, *other_group])}"


def flags(values: dict[str, bool | int | str | list[str] | None]) -> list[str]:
    """True gives a flag alone, and a list gives it once for each item. None, False and "" give nothing."""
    words: list[str] = []
    for flag, value in values.items():
        if isinstance(value, bool):
            words += [flag] * value
        elif value not in (None, ""):
            words += [word for item in (value if isinstance(value, list) else [value]) for word in (flag, str(item))]
    return words


def selection_flags(selection: Selection) -> list[str]:
    """The flags that select the same records, in any command of `gatekeeper quarantine`."""
    return flags({f"--{name}": texts for name, texts in texts_of(selection).items()})
