"""Makes a command that a page shows complete enough to run in a fresh terminal, with no credential in it."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from flask import current_app, has_app_context

from gatekeeper.kafka.connection import is_credential

_PROGRAM = "gatekeeper"
_REGISTRY_LOGIN = "schema.registry.basic.auth.user.info"
_BETWEEN_URLS = re.compile(r",\s*(?=https?://)")
"""Any other comma may be part of a password."""


@dataclass(frozen=True)
class Invocation:
    """How to run a command against the same servers as the console."""

    connection_words: Sequence[str] = ()
    prefix: str | None = None
    """Text for a shell that runs the rest where the console runs, such as `docker compose exec console`."""

    def complete(self, command: str) -> str:
        program = f"{self.prefix} {_PROGRAM}" if self.prefix else shlex.join(_program())
        return f"{program}{command.removeprefix(_PROGRAM)} {shlex.join(self.connection_words)}".rstrip()


def whole_command(command: str) -> str:
    """For templates. A report is sent to people with other machines, so there the command stays as it is."""
    invocation: Invocation | None = current_app.config.get("INVOCATION") if has_app_context() else None
    return invocation.complete(command) if invocation else command


def connection_words(
    bootstrap: str | None,
    registry_url: str | None,
    config_file: Path | None = None,
    properties: Iterable[str] = (),
    aws_msk_iam: str | None = None,
    *,
    same_environment: bool = False,
) -> list[str]:
    """The connection flags again. With `same_environment`, what came from a variable is left to that variable."""
    given = {
        "--bootstrap-servers": bootstrap,
        "--schema-registry": registry_url,
        "--kafka-config": config_file and str(config_file.absolute()),
        "--aws-msk-iam": aws_msk_iam,
    }
    if same_environment:
        given = {flag: text for flag, text in given.items() if text != os.environ.get(_variable(_PROGRAM + flag))}
    pairs = [*([] if same_environment else os.environ.get("GATEKEEPER_X", "").splitlines()), *properties]
    if (urls := given.get("--schema-registry")) and "@" in urls:
        given["--schema-registry"] = ",".join(map(_without_login, _BETWEEN_URLS.split(urls)))
        pairs.append(f"{_REGISTRY_LOGIN}=")
    return [*(word for flag, text in given.items() if text for word in (flag, text)), *_property_words(pairs)]


def _property_words(pairs: Iterable[str]) -> Iterator[str]:
    """A credential becomes a reference to a variable, which the command asks for by name if it is not set."""
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if equals and not key.startswith(("#", "!")):
            yield from ("-X", f"{key}=${{env:{_variable(key)}}}" if is_credential(key, value) else f"{key}={value}")


def _variable(name: str) -> str:
    return re.sub(r"\W+", "_", name).upper()


def _without_login(url: str) -> str:
    return f"{urlsplit(url).scheme}://{url.rpartition('@')[2]}" if "@" in url else url


def _program() -> list[str]:
    """By its whole path, since a fresh terminal has not activated the virtual environment."""
    script = Path(sys.executable).with_name(_PROGRAM)
    return [str(script)] if script.is_file() else [sys.executable, "-m", _PROGRAM]
