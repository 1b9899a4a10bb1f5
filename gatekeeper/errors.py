"""The two ways in which a command cannot do its job. Bad data is neither: it gets a verdict."""


class GatekeeperError(Exception):
    """A failure with a message for people, and what they can do about it."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message if hint is None else f"{message}\n  hint: {hint}")
        self.message = message
        self.hint = hint


class UnusableInput(GatekeeperError):
    """A flag, a contract or a file is wrong, and the user has to change it."""


class EnvironmentFailure(GatekeeperError):
    """Kafka, the registry or the machine failed in a way that waiting does not cure."""
