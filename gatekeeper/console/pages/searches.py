"""A search's parameters, as they come in an address and as they go back into a page."""

import hmac
import secrets
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cachetools import TTLCache
from werkzeug.datastructures import MultiDict

from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.quarantine.filters import FILTERS
from gatekeeper.wording import did_you_mean

_PARAMETERS = (*FILTERS, "waiting", "page", "hidden")
_OPAQUE = ("key", "header")
"""Spaces in these count, and they may be the very values that are sensitive."""
_NO = ("0", "false", "no", "off")
_MOST_KEPT, _KEPT_S = 1000, 8 * 3600


@dataclass(frozen=True)
class RecordSearch:
    texts: Mapping[str, Sequence[str]]
    """By filter."""
    waiting: bool
    shown: Mapping[str, Sequence[str]]
    """The parameters that a page may repeat. They ask for the same records."""


class SearchReader:
    """Where a contract has a sensitive field, a searched key or header stays here, and pages get a stand-in for it."""

    def __init__(self) -> None:
        self._secret = secrets.token_bytes()
        self._lock = threading.Lock()
        self._hidden: TTLCache[str, dict[str, list[str]]] = TTLCache(_MOST_KEPT, _KEPT_S)

    def read(self, parameters: MultiDict[str, str], contract: Contract) -> RecordSearch:
        """A form sends its empty fields too, and those filter nothing."""
        texts: dict[str, list[str]] = {}
        for given, text in parameters.items(multi=True):
            # A parameter that was mistyped and passed over would show more records than were asked for.
            if (name := given.replace("_", "-")) not in _PARAMETERS:
                hint = did_you_mean(name, _PARAMETERS, f"the filters are {', '.join(FILTERS)} and waiting")
                raise UnusableInput(f"{given!r} is not a filter", hint)
            if name in FILTERS and (text := text if name in _OPAQUE else text.strip()):
                texts.setdefault(name, []).append(text)
        if stand_in := parameters.get("hidden"):
            texts = self._recalled(stand_in) | texts
        waiting = parameters.get("waiting", "no").lower() not in _NO
        shown = texts | ({"waiting": ["1"]} if waiting else {})
        if contract.has_sensitive_field and (opaque := {name: shown.pop(name) for name in _OPAQUE if name in shown}):
            shown["hidden"] = [self._kept(opaque)]
        return RecordSearch(texts, waiting, shown)

    def _kept(self, opaque: dict[str, list[str]]) -> str:
        stand_in = hmac.new(self._secret, repr(opaque).encode(), "sha256").hexdigest()[:32]
        with self._lock:
            self._hidden[stand_in] = opaque
        return stand_in

    def _recalled(self, stand_in: str) -> dict[str, list[str]]:
        with self._lock:
            if found := self._hidden.get(stand_in):
                return found
        raise UnusableInput("the key or header of this search is no longer kept", "type it again")
