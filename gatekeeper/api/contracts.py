"""Loading a contract from Python."""

from os import PathLike, fspath
from pathlib import Path

from gatekeeper.contract.catalog import Catalog
from gatekeeper.contract.diagnostics import ContractError
from gatekeeper.contract.loader import load_contract
from gatekeeper.contract.model import Contract

__all__ = ["Contract", "ContractError", "load"]
ContractLike = Contract | str | PathLike[str]


def load(
    source: str | PathLike[str], *, version: str | int | None = None, catalog: str | PathLike[str] | None = None
) -> Contract:
    """The contract in this file or, with `catalog`, the one published there under this name.

    `version` is a pin: "2" takes the newest 2.x.y, and "2.1.0" that version alone. Without it the newest release is
    taken. Raises ContractError, which lists every mistake with its line, or the versions that the catalog does have.
    """
    if isinstance(version, float):
        raise TypeError('give the version as text, such as "2.10", which as a number would be 2.1')
    if catalog is None:
        if version is not None:
            raise TypeError("a version is looked up in a catalog, so pass `catalog` too")
        return load_contract(Path(source))
    name, at, pin = fspath(source).partition("@")
    if at and version is not None:
        raise TypeError("give the version once: after the @, or as `version`")
    return Catalog(Path(catalog)).find(name, pin if at else None if version is None else str(version)).load()


def as_contract(contract: ContractLike) -> Contract:
    return contract if isinstance(contract, Contract) else load(contract)
