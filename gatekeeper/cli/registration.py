"""Adds a function to typer as a command, which may take a dataclass of several flags as one parameter."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

import typer


def add_command(app: typer.Typer, command: Callable[..., None], name: str | None = None) -> None:
    # Left to itself, the list of commands cuts each description at the terminal's edge.
    first_sentence = re.split(r"(?<=\.)\s", command.__doc__ or "")[0]
    app.command(name, short_help=first_sentence)(_with_flag_groups(command))


def _with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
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
