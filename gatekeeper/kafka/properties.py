"""Client properties from a file, the command line and the environment, with their secrets filled in."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from gatekeeper.contract.yaml_text import read_text
from gatekeeper.errors import UnusableInput
from gatekeeper.limits import MAX_PROPERTIES_BYTES

_REFERENCE = re.compile(r"\$\{(env|file):([^}]+)\}")
_SECRET_KEY = re.compile(r"password|passphrase|secret|user\.info|key\.pem|auth\.token|oauthbearer\.config|jaas")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^\s,]+)@")


def read_properties(file: Path | None, pairs: Iterable[str]) -> dict[str, str]:
    """Later ones win: the file, then GATEKEEPER_X, then `pairs`."""
    entries = []
    if file is not None:
        entries += [(f"{file}:{number}", line) for number, line in enumerate(_text_of(file).splitlines(), start=1)]
    entries += [("GATEKEEPER_X", line) for line in os.environ.get("GATEKEEPER_X", "").splitlines()]
    entries += [("-X", pair) for pair in pairs]
    properties = {}
    for place, line in entries:
        if not line.strip() or line.lstrip().startswith(("#", "!")):
            continue
        key, equals, value = (part.strip() for part in line.partition("="))
        if not equals or not re.fullmatch(r"[\w.-]+", key):
            # The line is not quoted: it may be the second half of a password.
            raise UnusableInput(f"{place}: a property is not written as key=value", "put each on one line")
        properties[key] = _REFERENCE.sub(_resolve, value)
    return properties


def secrets_in(properties: dict[str, str]) -> list[str]:
    """The texts that must never be printed, longest first."""
    found = {value for key, value in properties.items() if _SECRET_KEY.search(key)}
    found |= {value.partition(":")[2] for key, value in properties.items() if key.endswith("user.info")}
    found |= {password for value in properties.values() for password in _URL_PASSWORD.findall(value)}
    return sorted(filter(None, found), key=len, reverse=True)


def _resolve(reference: re.Match[str]) -> str:
    kind, name = reference.groups()
    if kind == "file":
        return _text_of(Path(name)).rstrip("\r\n")
    if name not in os.environ:
        raise UnusableInput(f"a property refers to the variable {name}, which is not set", "export it first")
    return os.environ[name]


def _text_of(file: Path) -> str:
    try:
        return read_text(file, MAX_PROPERTIES_BYTES)
    except (OSError, ValueError) as error:
        raise UnusableInput(
            f"{file} cannot be read: {error.strerror if isinstance(error, OSError) else error}"
        ) from None
