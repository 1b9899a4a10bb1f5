"""Letting a command take several flags as one parameter, which typer cannot do by itself."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the fields of each dataclass parameter as flags, and the command gets them as one instance."""
    flat: list[inspect.Parameter] = []
    groups: dict[str, tuple[type, list[str]]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        members = [parameter]
        if isinstance(kind := parameter.annotation, type) and is_dataclass(kind):
            members = list(inspect.signature(kind).parameters.values())
            groups[name] = kind, [member.name for member in members]
        flat += [member.replace(kind=inspect.Parameter.KEYWORD_ONLY) for member in members]

    @functools.wraps(command)
    def with_flat_flags(**values: Any) -> None:
        built = {name: kind(**{key: values.pop(key) for key in keys}) for name, (kind, keys) in groups.items()}
        command(**values, **built)

    vars(with_flat_flags)["__signature__"] = inspect.Signature(flat)
    with_flat_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return with_flat_flags
