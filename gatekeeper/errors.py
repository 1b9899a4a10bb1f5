"""How a command can fail, each way named for the response. Bad data is not among them: it gets a verdict."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal


class GatekeeperError(Exception):
    """A failure with a message for people, and what they can do about it."""

    def __init__(self, message: str, hint: str | None = None, *, cause: str | None = None) -> None:
        """`cause` is what a client or a server said, in its own words."""
        self.plain = message
        """Without the cause, for a page: a client's words can name internal hosts, and seldom help the reader."""
        message = message if cause is None else f"{message}: {cause}"
        super().__init__(message if hint is None else f"{message}\n  hint: {hint}")
        self.message = message
        self.hint = hint


class UnusableInput(GatekeeperError):
    """A flag, a contract or a file is wrong, and the user has to change it."""


class EnvironmentFailure(GatekeeperError):
    """Kafka, the registry or the machine failed in a way that waiting does not cure."""


Service = Literal["kafka", "registry"]
SERVICES: tuple[Service, ...] = ("kafka", "registry")


class Outage(EnvironmentFailure):
    """A running gate waits and tries again. A command that runs once ends with it."""

    def __init__(
        self,
        service: Service,
        message: str,
        hint: str | None = None,
        *,
        shut_out: bool = False,
        cause: str | None = None,
    ) -> None:
        super().__init__(message, hint, cause=cause)
        self.service = service
        self.shut_out = shut_out
        """No broker has ever answered, or one denied the request. At a start, that is more likely a wrong setting."""


class TopicMissing(EnvironmentFailure):
    """A mistake at the start. Under a gate that has run, it is a wait for the topic to be made again."""


class StartAgain(Exception):
    """The gate's clients and memory are of no more use. A new gate goes on from the last commit."""


class Stalled(StartAgain):
    """Kafka answers, and yet the gate gets nowhere."""


class Fenced(EnvironmentFailure):
    """Another process has this one's identity, so the whole process stops."""


class NeedsNewProcess(EnvironmentFailure):
    """New clients have not cured a stall. A single process exits, and a worker is replaced."""


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Put it around the import of what an extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnusableInput(
            f"{purpose} needs the extra `{extra}`, and {error.name} is not installed",
            f"install Gatekeeper again with [{extra}] or [all] after its name or path",
        ) from None


def backoff_s(failures: int, first_s: float = 0.1, longest_s: float = 5.0) -> float:
    """`first_s` after one failure, and twice as long after each further one."""
    return min(longest_s, first_s * 2.0 ** min(failures - 1, 10))
