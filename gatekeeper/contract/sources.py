"""The files that a contract is made of."""

import ast
import warnings
from collections.abc import Callable
from pathlib import Path

from gatekeeper.contract.model import Contract


def all_files(contract: Contract) -> list[Path]:
    return [contract.path, *(contract.path.parent / name for name in named_files(contract))]


def named_files(contract: Contract) -> list[str]:
    """All but its own, as paths from the contract's folder."""
    document = contract.document
    files = [reader.file for reader in document.reader_schemas if reader.file]
    return [*files, *filter(None, [document.profile]), *team_modules(contract)]


def team_modules(contract: Contract) -> dict[str, bytes]:
    reference = contract.document.pandera
    return modules_beside(reference, lambda name: _bytes_of(contract.path.parent / name)) if reference else {}


def modules_beside(reference: str, read: Callable[[str], bytes | None]) -> dict[str, bytes]:
    """The module of a `pandera` key and all that it imports, as far as `read` finds them in the contract's folder."""
    found: dict[str, bytes] = {}
    waiting, seen = [reference.partition(":")[0].removesuffix(".py")], set()
    while waiting:
        module = waiting.pop()
        if module in seen or not module:
            continue
        seen.add(module)
        package, stem = module.rpartition(".")[0], module.replace(".", "/")
        waiting.append(package)
        for file, home in ((f"{stem}.py", package), (f"{stem}/__init__.py", module)):
            if (source := read(file)) is not None:
                found[file] = source
                waiting += _imports(source, home)
    return found


def _imports(source: bytes, package: str) -> list[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return []
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            steps = package.split(".")
            start = steps[: len(steps) - node.level + 1] if node.level else []
            modules += [".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names]
    return modules


def _bytes_of(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None
