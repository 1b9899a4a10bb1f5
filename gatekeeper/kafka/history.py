"""Reads what a topic holds now as columns, for `learn`."""

from collections.abc import Iterator

from gatekeeper.columns.columns import Columns, ColumnSpec, Expectation
from gatekeeper.errors import UnusableInput
from gatekeeper.files.inference import can_be_named, schema_fields
from gatekeeper.formats.decoder import Decoder
from gatekeeper.formats.framing import Framed, Grouped
from gatekeeper.formats.interface import ParsedSchema
from gatekeeper.formats.known import FORMAT_NAMES
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.registry.client import Registry

_GROUP = "gatekeeper.learn"
_SAMPLE_OFFSETS = 1000


class TopicHistory:
    """Every read gives the same records: those that were there when this was made. No group is joined."""

    def __init__(
        self, connection: Connection, topic: str, since_ms: int | None = None, until_ms: int | None = None
    ) -> None:
        self._connection = connection
        self._topic = topic
        self._registry = Registry(connection, topic, _GROUP)
        self.encrypted: list[str] = []
        """The fields that `infer_columns` left out because the topic holds only their ciphertext."""
        with LogReader(connection, _GROUP) as reader:
            partitions = reader.partitions(topic)
            starts = (
                reader.starts(topic, partitions) if since_ms is None else reader.at_time(topic, partitions, since_ms)
            )
            ends = reader.ends(topic, partitions) if until_ms is None else reader.at_time(topic, partitions, until_ms)
        self._spans = {partition: range(starts[partition], ends[partition]) for partition in partitions}
        if not any(self._spans.values()) and (since_ms, until_ms) != (None, None):
            raise UnusableInput(f"{topic} has no record in that time", "--since and --until go by Kafka's timestamps")

    def infer_columns(self) -> list[ColumnSpec]:
        """The fields of the schema that wrote the newest readable record."""
        newest: tuple[int, ParsedSchema] | None = None
        for _, records, _ in self._read(
            {partition: span[-_SAMPLE_OFFSETS:] for partition, span in self._spans.items()}
        ):
            for timestamp_ms, frame in zip(records.timestamps_ms, records.frames, strict=True):
                if isinstance(frame, Framed) and (newest is None or timestamp_ms >= newest[0]):
                    schema = self._registry.lookup(frame.schema_id)
                    newest = (timestamp_ms, schema) if isinstance(schema, ParsedSchema) else newest
        if newest is None:
            problem = f"{self._topic} has no recent record in registry-encoded {FORMAT_NAMES}"
            raise UnusableInput(problem, "learn from a file")
        _, writer = newest
        if writer.decrypted is not writer:
            raise UnusableInput(
                f"the values of {self._topic} are encrypted whole", "learn from a file, or with --subject"
            )
        specs = {spec: writer.field(spec.path).encrypted for spec in schema_fields(writer) if can_be_named(spec)}
        self.encrypted = [spec.name for spec, encrypted in specs.items() if encrypted]
        return [spec for spec, encrypted in specs.items() if not encrypted]

    def read_columns(self, expectation: Expectation) -> Iterator[tuple[int, Columns]]:
        """Chunks with their partition. One partition is read to its end before the next begins."""
        decoder = Decoder(expectation, self._registry.lookup)
        for partition, records, grouped in self._read(self._spans):
            yield partition, records.columns(decoder, grouped)

    def _read(self, spans: dict[int, range]) -> Iterator[tuple[int, Records, Grouped]]:
        with LogReader(self._connection, _GROUP) as reader:
            for partition, span in spans.items():
                for chunk in reader.read(self._topic, {partition: span}):
                    records = Records.of(chunk)
                    grouped = records.grouped()
                    self._registry.fetch_all(grouped.schema_ids)
                    yield partition, records, grouped
