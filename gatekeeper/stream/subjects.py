"""Registering forwarded schemas under the validated topic's subject, where Connect and ksqlDB look for them."""

import math
from collections.abc import Iterable

from gatekeeper.avro.framing import Framed, SchemaId
from gatekeeper.stream.logs import Logger
from gatekeeper.stream.registry import Registry, RegistryError
from gatekeeper.stream.step import Step

_RETRY_AFTER_S = 60
_PASSING_STATUSES = (408, 429)


class SubjectMirror:
    """Records never wait for this: consumers that go by the id in the record do not need it."""

    def __init__(self, registry: Registry, validated_topic: str, log: Logger) -> None:
        self._registry = registry
        self._subject = f"{validated_topic}-value"
        self._log = log
        self._not_before: dict[SchemaId, float] = {}

    def register(self, steps: Iterable[Step], now: float) -> None:
        for step in steps:
            due = {each for each in step.records.schema_ids if self._not_before.get(each, 0) <= now}
            for row, frame in enumerate(step.records.frames[: step.verdicts.count] if due else ()):
                if isinstance(frame, Framed) and frame.schema_id in due and not step.verdicts.quarantined(row):
                    self._copy(frame.schema_id, now)
                    due.remove(frame.schema_id)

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
