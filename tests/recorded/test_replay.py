"""What real producers wrote gets the verdicts that `make test-systems` sees, with no Java and no broker."""

from collections import Counter
from dataclasses import replace

import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.formats.decoder import Decoder, writer_of
from gatekeeper.formats.framing import framing_of
from gatekeeper.formats.interface import Bodies
from gatekeeper.judge.judge import Judge
from gatekeeper.kafka.history import TopicWriter
from gatekeeper.kafka.records import Records
from gatekeeper.kafka.topic_shape import with_fields_of
from gatekeeper.learn.learner import LearnRequest, learn
from tests.recorded.recordings import load, names
from tests.support.judging import write_contract
from tests.systems import debezium, rides
from tests.systems.serdes import SETUPS

RIDE_FIELDS = """
fields:
  id: {type: long}
  city: {type: string}
  fare_cents: {type: long, min: 0}
  distance_km: {type: double}
  pickup.zone: {type: string}
"""
each_serializer = pytest.mark.parametrize("setup", SETUPS, ids=lambda setup: setup.name)


def columns_of(recording, records, contract):
    decoder = Decoder(contract.expectation, recording.schema, contract.wire)
    batch = Records.of_rows(
        (at, one.timestamp, one.key, one.value, one.headers or []) for at, one in enumerate(records)
    )
    return batch.columns(decoder, batch.grouped(decoder.framing))


def stopped(recording, contract):
    """How many records, by phase and reason."""
    judge = Judge(contract)
    verdicts, _ = judge.judge(columns_of(recording, recording.records, contract), judge.first_state(), None)
    assert verdicts.count == len(recording.records)
    firsts = {row: found[0] for row, found in verdicts.violations.items() if found and found[0].action.stops}
    return Counter((recording.records[row].phase, str(first.reason)) for row, first in firsts.items())


def test_every_producers_setup_has_a_recording():
    assert names() == sorted([*(setup.name for setup in SETUPS), *debezium.WIRES])


@each_serializer
def test_a_serializers_rides_are_read_as_they_were_given_and_only_the_bad_one_is_stopped(setup, tmp_path):
    recording, given = load(setup.name), rides.history() + rides.live()
    contract = load_contract(write_contract(tmp_path, f"wire: {recording.wire}{RIDE_FIELDS}"))
    frames = [framing_of(contract.wire).read(each.value, each.headers) for each in recording.phase("live", "bad")]

    read = [writer_of(frame, recording.schema).to_plain(frame.value, frame.body_start) for frame in frames]

    assert read == given[rides.HISTORY :]
    assert stopped(recording, contract) == {("bad", "out_of_range"): 1}


@each_serializer
def test_a_record_that_is_written_again_is_framed_as_its_serializer_frames_it(setup):
    recording, framing = load(setup.name), framing_of(setup.wire)
    [record] = recording.phase("bad")
    frame = framing.read(record.value, record.headers)
    choice = writer_of(frame, recording.schema).choice

    value, headers = framing.rewrite(frame, record.headers, frame.schema_id, choice, frame.value[frame.body_start :])

    assert (value, sorted(headers)) == (record.value, sorted(record.headers))


class NoTags:
    """A registry that has nothing to say of a schema besides its text."""

    def __init__(self, wire):
        self.wire = wire

    def found(self, _):
        return None


def learned(recording, records, folder):
    wire = load_contract(write_contract(folder, f"wire: {recording.wire}{RIDE_FIELDS}")).wire
    frames = [framing_of(wire).read(each.value, each.headers) for each in records]
    bodies = Bodies(range(len(frames)), [each.value for each in frames], [each.body_start for each in frames])
    writer = TopicWriter(frames[-1].head, writer_of(frames[-1], recording.schema).described_by(bodies))
    request = with_fields_of(writer, NoTags(wire), LearnRequest(folder / "orders.yaml", (), "topic"), pytest.fail)
    return learn(request, lambda contract: [(0, columns_of(recording, records, contract))]).contract


@pytest.mark.parametrize("encoding", debezium.WIRES)
def test_a_contract_from_debeziums_snapshot_passes_every_ordinary_change(encoding, tmp_path):
    recording = load(encoding)
    mistakes = {} if encoding == debezium.OPAQUE else {("hundredfold", "drift"): len(recording.phase("hundredfold"))}

    contract = learned(recording, recording.phase("snapshot"), tmp_path)

    emptied = recording.phase("snapshot")[:200] + 60 * recording.phase("nulls")
    assert stopped(replace(recording, records=emptied), contract) == {}
    assert stopped(recording, contract) == mistakes | {("infinity", "out_of_range"): 2}


@pytest.mark.parametrize("encoding", debezium.TYPED)
@pytest.mark.parametrize(
    ("field", "kind"), [("due_on", "date"), ("placed_at", "timestamp"), ("updated_at", "timestamp")]
)
def test_postgresqls_infinity_passes_where_the_contract_lists_it(encoding, field, kind, tmp_path):
    recording = replace(load(encoding), records=load(encoding).phase("infinity"))

    def contract(sentinels):
        rule = f"after.{field}: {{type: {kind}, nullable: true, sentinels: [{sentinels}]}}"
        return load_contract(write_contract(tmp_path, f"wire: {recording.wire}\nfields:\n  {rule}"))

    assert stopped(recording, contract("infinity")) == {("infinity", "out_of_range"): 1}
    assert stopped(recording, contract("infinity, -infinity")) == {}
