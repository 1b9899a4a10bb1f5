"""Hold a dataframe to the contract that the gate holds a topic to.

The names are imported on first use, so that the command line does not wait for polars and pandera.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gatekeeper.api.contracts import Contract, ContractError, load
    from gatekeeper.api.pandera_schema import to_pandera

__all__ = ["Contract", "ContractError", "load", "to_pandera"]

if not TYPE_CHECKING:
    # Hidden from type checkers, which would otherwise accept any misspelt name.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(
            import_module(f"gatekeeper.api.{'pandera_schema' if name == 'to_pandera' else 'contracts'}"), name
        )


def __dir__() -> list[str]:
    return __all__
