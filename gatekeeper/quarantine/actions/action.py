"""What every action of an operator offers, and how one is written as a command."""

import re
import secrets
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

from gatekeeper.contract.model import Contract, Topics
from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import group_name, topics_of
from gatekeeper.limits import MAX_NOTE_CHARS
from gatekeeper.quarantine.actions.seal import PlanChanged, PlanSeal, plan_digest
from gatekeeper.quarantine.entries import Selection
from gatekeeper.quarantine.filters import texts_of
from gatekeeper.state.decisions import Actor, Decision, DecisionKind, read_decisions
from gatekeeper.state.episodes import GroupState
from gatekeeper.state.ledger import REPAIR_RUN
from gatekeeper.state.ledger_run import run_of_another_plan

_Report = TypeVar("_Report")
_RUN = re.compile(r"[A-Za-z0-9_.-]{1,100}")


@dataclass(frozen=True)
class ActionProgress:
    stage: str
    """In words for a person, such as "releasing records"."""
    done: int = 0
    total: int | None = None
    """None for a stage that counts nothing."""

    def __str__(self) -> str:
        return self.stage if self.total is None else f"{self.stage}: {self.done:,} of {self.total:,}"


OnProgress = Callable[[ActionProgress], None]
"""It is called between transactions, so an exception from it stops the action with nothing half done."""


def unheard(_: ActionProgress) -> None:
    """For a caller that shows no progress."""


@dataclass(frozen=True)
class OperatorAction(ABC, Generic[_Report]):
    """Something that an operator may decide to do. Making one contacts nothing, and refuses what makes no sense."""

    contract: Contract
    group: str
    """The consumer group of the contract's gates. An action never joins it."""
    _: KW_ONLY
    note: str = ""
    """Why. It is kept with the decision."""
    seal: PlanSeal | None = None
    """That of a plan which was shown. Later records are then left alone, and any other plan raises PlanChanged."""
    run: str = ""
    """The caller's id for the decision, or else a random one is made.

    Applied again with the same `seal` and `run`, an action does only what is left, and reports on the whole run.
    """
    describe_topics: bool = True
    """Turn it off for a broker that answers no admin call."""

    def __post_init__(self) -> None:
        if len(self.note) > MAX_NOTE_CHARS:
            hint = f"keep to {MAX_NOTE_CHARS:,}, and link to the rest"
            raise UnusableInput(f"--note has {len(self.note):,} characters", hint)
        if self.run and (not _RUN.fullmatch(self.run) or self.run.startswith(REPAIR_RUN)):
            hint = f"use up to 100 letters, digits, dots, dashes and underscores, and do not begin with {REPAIR_RUN}"
            raise UnusableInput(f"{self.run[:120]!r} cannot be the id of a run", hint)

    @property
    def topics(self) -> Topics:
        return topics_of(self.contract)

    @abstractmethod
    def plan(self, connection: Connection, on_progress: OnProgress = unheard) -> _Report:
        """What `apply` would do now, with the report's `seal`. It writes nothing, to Kafka or to the registry."""

    @abstractmethod
    def apply(self, connection: Connection, actor: Actor, on_progress: OnProgress = unheard) -> _Report:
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
        signed = self._run_id(), kind, actor.name, actor.at, self.note.strip(), self.contract.label
        return Decision(*signed, plan=self._shown, **actor.identity)

    def _run_id(self) -> str:
        return self.run or secrets.token_hex(8)

    @property
    def _shown(self) -> str:
        """The digest that the decision keeps."""
        return self.seal.digest if self.seal else ""

    def _digest(self, *effects: object) -> str:
        """Of a plan: the contract, what is asked, and what that comes to. The note is no part of it."""
        return plan_digest(self.contract.snapshot.digest, self.contract.label, self.group, self.words(), *effects)

    def _require(self, digest: str) -> None:
        if self.seal and digest != self.seal.digest:
            raise PlanChanged.after()

    @contextmanager
    def _as_shown(self) -> Iterator[None]:
        """Put it around planning. What could be planned once, and makes no sense now, has changed."""
        try:
            yield
        except UnusableInput as error:
            if self.seal is None or isinstance(error, PlanChanged):
                raise
            raise PlanChanged.after(hint=error.plain) from None

    def _decisions(self, reader: LogReader) -> tuple[Decision | None, list[Decision]]:
        """For an action that commands gates: the one that this run has stored already, if any, and all the others."""
        found = read_decisions(reader, self.contract, self.group, skip_damaged=True)
        # Commands without their decision's own record name no contract. They are written again.
        own = next((each for each in found if each.id == self.run and each.contract), None)
        if own and own.plan != self._shown:
            raise run_of_another_plan(self.run)
        return own, [each for each in found if each.id != self.run]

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
