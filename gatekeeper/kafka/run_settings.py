"""What `gatekeeper run` was asked to do, and the names that follow from it."""

import re
import secrets
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.connection import Connection

if TYPE_CHECKING:
    # The parent of workers names them, and must not import polars for that.
    from gatekeeper.contract.model import Contract, Topics

Start = Literal["earliest", "latest"] | int
"""A number is a time, in milliseconds since 1970."""


@dataclass(frozen=True)
class Settings:
    group: str | None = None
    start: Start = "earliest"
    until_end: bool = False
    shadow: bool = False
    register_schemas: bool = True
    breaker: int | None = None
    wait: bool = False
    """Wait for servers that are away at the start, and do not exit."""
    manage_topics: bool = True
    """Off for the demo's broker, which makes topics by itself and leaves admin calls unanswered."""
    console_url: str | None = None
    """Where people reach the console, with no slash at its end."""
    worker: str | None = None
    """Set in a worker of `--workers`: its command's name and its index, which its replacement has too."""

    @property
    def counts_waiting(self) -> bool:
        """A shadow has no quarantine, and a single pass is not scraped."""
        return not (self.shadow or self.until_end)

    def group_of(self, contract: "Contract") -> str:
        # The suffix is not optional: a shadow in the real group would take its partitions and forward nothing.
        return group_name(contract, self.group) + (".shadow" if self.shadow else "")


def group_name(contract: "Contract", template: str | None) -> str:
    group = (template or "gatekeeper.{name}").replace("{name}", contract.name)
    if not re.fullmatch(r"[^\s/]{1,200}", group):
        raise UnusableInput(f"{group!r} cannot name a group", "use up to 200 characters, with no space or slash")
    return group


def topics_of(contract: "Contract") -> "Topics":
    if contract.topics is None:
        raise UnusableInput(f"{contract.path} names no topic", "add `topic:` with the topic that producers write to")
    return contract.topics


def transactional_id(connection: Connection, contract: "Contract", group: str, worker: str | None = None) -> str:
    """Never shared by two live gates by accident, and stable across restarts where the member is."""
    if stated := connection.kafka.get("transactional.id"):
        return stated.replace("{name}", contract.name)
    member = connection.kafka.get("group.instance.id") or worker or own_name()
    return f"{group}.{member}"


def own_name() -> str:
    """For a command that was given no id. No other has it, even on the same machine."""
    return f"{socket.gethostname()}-{secrets.token_hex(4)}"


def worker_properties(kafka: Mapping[str, str], index: int) -> dict[str, str]:
    """A dot comes before the index, since a pod's name ends in a dash and a number, and two ids must never meet."""
    own = ("transactional.id", "group.instance.id")
    return {key: f"{value}.{index}" if value and key in own else value for key, value in kafka.items()}
