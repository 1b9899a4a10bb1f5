"""A record that a redrive passed, as it is written to the validated topic."""

from gatekeeper.formats.framing import Framed
from gatekeeper.gate.routing import amend
from gatekeeper.kafka.headers import REDRIVEN, SOURCE
from gatekeeper.kafka.outputs import Output
from gatekeeper.quarantine.actions.redrive.examining import Candidate, Examiner


def released_output(examiner: Examiner, partition: int, candidate: Candidate) -> Output:
    record, topics = candidate.record, examiner.topics
    assert record.entry
    if isinstance(record.frame, Framed) and record.frame.schema_id is not None:
        examiner.registry.mirror.register_if_mirrored(record.frame.schema_id)
    value, headers = amend(
        examiner.decoder,
        record.frame,
        record.value,
        record.headers,
        candidate.defaulted_fields,
        fixed=candidate.fixed_fields,
        added=[(SOURCE, f"{topics.source}/{partition}/{record.offset}"), (REDRIVEN, record.entry.place)],
        dropped=examiner.request.dropped_headers,
    )
    timestamp_ms, source = -1 if record.timestamp_ms is None else record.timestamp_ms, (partition, record.offset)
    return Output(topics.validated, value, record.key, partition, timestamp_ms, headers, source)
