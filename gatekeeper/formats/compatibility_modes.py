"""A registry's compatibility modes, and what each one asks."""

from enum import StrEnum


class Mode(StrEnum):
    NONE = "NONE"
    BACKWARD = "BACKWARD"
    BACKWARD_TRANSITIVE = "BACKWARD_TRANSITIVE"
    FORWARD = "FORWARD"
    FORWARD_TRANSITIVE = "FORWARD_TRANSITIVE"
    FULL = "FULL"
    FULL_TRANSITIVE = "FULL_TRANSITIVE"

    @property
    def backward(self) -> bool:
        """The new schema must read what older ones wrote."""
        return self.startswith(("BACKWARD", "FULL"))

    @property
    def forward(self) -> bool:
        """Older schemas must read what the new one writes."""
        return self.startswith(("FORWARD", "FULL"))

    @property
    def transitive(self) -> bool:
        """Every older schema counts, and not only the latest."""
        return self.endswith("_TRANSITIVE")

    def covers(self, other: "Mode") -> bool:
        """Whether this mode refuses every change that the other refuses."""
        return self.backward >= other.backward and self.forward >= other.forward and self.transitive >= other.transitive
