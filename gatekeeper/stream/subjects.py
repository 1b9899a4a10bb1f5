"""Registering forwarded schemas under the validated topic's subject, where Connect and ksqlDB look for them."""

import math

from gatekeeper.avro.framing import SchemaId
from gatekeeper.stream.batch import Batch
from gatekeeper.stream.logs import Logger
from gatekeeper.stream.registry import Registry, RegistryError

_RETRY_AFTER_S = 60
_PASSING_STATUSES = (408, 429)


class SubjectMirror:
    """Records never wait for this: consumers that go by the id in the record do not need it."""

    def __init__(self, registry: Registry, validated_topic: str, log: Logger) -> None:
        self._registry = registry
        self._subject = f"{validated_topic}-value"
        self._log = log
        self._not_before: dict[SchemaId, float] = {}

    def register(self, batch: Batch, now: float) -> None:
        for (schema_id, _), rows in batch.grouped.rows.items():
            if self._not_before.get(schema_id, 0) <= now and not batch.validated_rows.isdisjoint(rows):
                self._copy(schema_id, now)

    def _copy(self, schema_id: SchemaId, now: float) -> None:
        self._not_before[schema_id] = math.inf
        try:
            self._registry.copy_to(self._subject, schema_id)
        except RegistryError as error:
            self._log.warning(
                "schema_not_registered", subject=self._subject, schema_id=str(schema_id), error=error.message
            )
            if error.status is None or error.status >= 500 or error.status in _PASSING_STATUSES:
                self._not_before[schema_id] = now + _RETRY_AFTER_S
