"""A registry client that several threads may read schemas through."""

import threading
from collections.abc import Collection
from typing import Any

from gatekeeper.formats.framing import SchemaId
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.registry.search import SearchResult


class SharedRegistry(Registry):
    """The threads take turns at its caches."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._turn = threading.RLock()

    def fetch_all(self, ids: Collection[SchemaId], within_s: float | None = None) -> None:
        with self._turn:
            super().fetch_all(ids, within_s)

    def found(self, schema_id: SchemaId) -> SearchResult | None:
        with self._turn:
            return super().found(schema_id)
