"""Hold a dataframe to the contract that the gate holds a topic to.

The names are imported on first use, so that the command line does not wait for polars and pandera.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gatekeeper.api.assertions import assert_compliant, assert_parity
    from gatekeeper.api.checking import Checked, check
    from gatekeeper.api.contracts import load
    from gatekeeper.api.pandera_schema import to_pandera
    from gatekeeper.contract.diagnostics import ContractError
    from gatekeeper.contract.model import Contract

__all__ = ["Checked", "Contract", "ContractError", "assert_compliant", "assert_parity", "check", "load", "to_pandera"]
_MODULES = {
    **dict.fromkeys(("Checked", "check"), "checking"),
    **dict.fromkeys(("assert_compliant", "assert_parity"), "assertions"),
    "to_pandera": "pandera_schema",
}

if not TYPE_CHECKING:
    # Hidden from type checkers, which would otherwise accept any misspelt name.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"gatekeeper.api.{_MODULES.get(name, 'contracts')}"), name)


def __dir__() -> list[str]:
    return __all__
