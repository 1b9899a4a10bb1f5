"""Infrastructure that is away for now. The response is to wait, never to quarantine."""

from typing import Literal

from gatekeeper.errors import EnvironmentFailure

Service = Literal["kafka", "registry"]
SERVICES: tuple[Service, ...] = ("kafka", "registry")


class Outage(EnvironmentFailure):
    """A running gate waits and tries again. A command that runs once ends with it."""

    def __init__(self, service: Service, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.service = service
