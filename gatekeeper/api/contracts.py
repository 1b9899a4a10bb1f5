"""Loading a contract from Python."""

from os import PathLike
from pathlib import Path

from gatekeeper.contract.diagnostics import ContractError
from gatekeeper.contract.loader import load_contract
from gatekeeper.contract.model import Contract

__all__ = ["Contract", "ContractError", "load"]


def load(path: str | PathLike[str]) -> Contract:
    """The contract in this file. Raises ContractError, which lists every mistake with its line."""
    return load_contract(Path(path))
