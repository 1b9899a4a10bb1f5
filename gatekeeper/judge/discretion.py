"""What an incident may quote. Fields get swapped, so a sensitive value can turn up in any of them."""

from gatekeeper.contract.model import Contract

UNQUOTED = "one value"


def is_discreet(contract: Contract) -> bool:
    """Whether incidents must keep from quoting codes and text that neither the contract nor its profile has."""
    return any(field.column.sensitive for field in contract.fields)


def is_withheld(value: object, discreet: bool) -> bool:
    """Of a value that a field is stuck at."""
    return discreet and isinstance(value, str | bytes) and bool(value)
