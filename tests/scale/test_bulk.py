"""From the buffers that a poll fills to those that are produced, no Python runs for each record."""

from types import SimpleNamespace
from uuid import UUID

import pytest

from gatekeeper.formats.compiled_decoders import why_not_compiled
from gatekeeper.gate.batch import Batch
from gatekeeper.gate.compiled_contract import CompiledContract
from gatekeeper.gate.partitions import Partition
from gatekeeper.gate.routing import Router
from gatekeeper.judge.verdicts import Haste
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.transport import Fetch
from gatekeeper.state.checkpoint import Checkpoint, changes
from tests.support.judging import bench, body, record
from tests.support.work import work_by_line

pytestmark = pytest.mark.skipif(bool(why_not_compiled()), reason="fastavro reads each record")
RULES = """
topic: t
window: {size: 100000}
producer: {header: x-host}
guarantees: {volume: {per: 1s, min: 1}}
fields:
  id: {type: long, unique: true}
  city: {type: string, values: [Tura]}
"""
RIDE = record(id="long", city="string")
GUID = UUID(int=7).bytes
FRAMES = {
    "an id in the value": ("avro", b"\0\0\0\0\7", []),
    "a GUID in the value": ("avro", b"\1" + GUID, []),
    "an id in a header": ("avro", b"", [("__value_schema_id", b"\1" + GUID)]),
    "behind another gate": ("avro", b"\0\0\0\0\7", [("gatekeeper.source", b"t/0/0"), ("größe", b"\xff")]),
    "Glue": ("glue", b"\3\0" + GUID, []),
    "Apicurio's header": ("apicurio", b"", [("apicurio.value.globalId", (7).to_bytes(8))]),
}


def work(tmp_path, frame, count, city="Tura"):
    """By line of the package, for one batch that is validated or, with another city, quarantined."""
    wire, prefix, headers = frame
    gate = bench(tmp_path, f"wire: {wire}{RULES}")
    schema = gate.schemas[gate.register(RIDE)]
    compiled = CompiledContract(gate.contract, SimpleNamespace(lookup=lambda _: schema))
    router = Router(gate.contract, gate.contract.topics, compiled.decoder, 1)
    partition, routed = (
        Partition(0, Checkpoint(0, compiled.judge.first_state()), None, framing=gate.contract.framing),
        [],
    )
    values = [prefix + body(RIDE, {"id": number, "city": city}) for number in range(count)]
    records = Records.of_rows(
        (number, 10**6, b"%d" % (1000 + number), value, [("x-host", b"a"), *headers])
        for number, value in enumerate(values)
    )

    def job():
        partition.receive(Fetch(0, records), 0)
        [step] = Batch([(partition, partition.due(compiled.judge, Haste.ALL))], compiled).judge(None, 10**6)
        list(changes(None, step.checkpoint))
        routed.extend(router.route(0, step.records, step.verdicts, ()))

    found = work_by_line(job)
    assert [(each.topic.endswith("validated"), len(each), each.instead) for each in routed] == [
        (city == "Tura", count, {})
    ]
    return found


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_no_line_runs_for_each_clean_record(tmp_path, frame):
    few, many = work(tmp_path, frame, 100), work(tmp_path, frame, 1100)

    assert {line: count for line, count in (many - few).items() if count >= 200} == {}


def test_no_line_makes_the_headers_of_each_quarantined_record(tmp_path):
    few, many = (work(tmp_path, FRAMES["an id in the value"], count, "Dawki") for count in (100, 1100))

    assert {line: count for line, count in (many - few).items() if count >= 200 and line.startswith("gate/")} == {}
