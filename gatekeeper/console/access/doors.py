"""What the guard needs from each way of signing in."""

from abc import ABC, abstractmethod

from flask import Flask

from gatekeeper.console.access.sessions import Identity


class Door(ABC):
    via: str
    verified: bool
    """Whether someone other than the visitor vouches for the name."""

    @abstractmethod
    def add_routes(self, app: Flask) -> None: ...

    @abstractmethod
    def identify(self) -> Identity | None:
        """Who made the current request."""

    @abstractmethod
    def meet_stranger(self) -> None:
        """Aborts the request of someone who is not signed in, unless they may read."""
