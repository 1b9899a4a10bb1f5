"""No record outgrows the state topic, and state that cannot be read is never taken for no state."""

import json
from dataclasses import replace

import pytest

from gatekeeper.contract.model import Topics
from gatekeeper.contract.profile import Slice, Trailing
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.judge.state import Acceptance, Baselines, Cause, DriftMemory, Incident, State
from gatekeeper.judge.verdicts import Halt
from gatekeeper.kafka.transport import DEFAULT_BATCH_BYTES
from gatekeeper.limits import MAX_LABEL_BYTES, MAX_STATE_BYTES, MAX_WRITER_INCIDENTS, MIN_STATE_RECORD_BYTES
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.format import StoredAccepted
from gatekeeper.state.ledger import Ledger, LedgerEntry, Outcome, ledger_outputs
from gatekeeper.state.pieces import in_pieces
from gatekeeper.state.topic import StateTopic
from tests.released import archive
from tests.support.compacted import Compacted
from tests.support.judging import bench, record

SMALL = MIN_STATE_RECORD_BYTES * 9 // 10
TOPICS = Topics("rides", "rides.validated", "rides.quarantine", "rides.state")


def memory(fields):
    trailing = Trailing((Slice(0, 130, 0, tuple((number / 7, 1) for number in range(130))),))
    return DriftMemory(3, {f"f{n}": "digest" for n in range(fields)}, fixed={f"f{n}": trailing for n in range(fields)})


def wide(fields, offset=10):
    return Checkpoint(offset, State(offset, baselines=Baselines(memory(fields))))


def incident(field, detail="d", writer=None):
    return Incident(
        "id",
        Cause(Reason.STUCK, field, writer),
        Action.QUARANTINE,
        0,
        text_only(Reason.STUCK, detail, field),
        "rule",
        9,
    )


LARGE = {
    "2,000 fields": wide(2000),
    "5,000 incidents": Checkpoint(10, State(10, tuple(incident(f"f{n}", "é" * 100) for n in range(5000)))),
    "a long halt": Checkpoint(10, State(10), halt=Halt(10, text_only(Reason.RULE, "\0" * 200_000, action=Action.HALT))),
    "100,000 duplicates": Checkpoint(10, State(10), tail_duplicates=tuple(range(10**12, 10**12 + 100_000))),
    "500 accepted": Checkpoint(
        10, State(10, accepted={f"f{n}": Acceptance("o", (1, 2), memory(1), 5) for n in range(500)})
    ),
}


class Owner:
    """Whoever has partition 0 of a topic in memory."""

    def __init__(self, log, record_bytes=SMALL, **options):
        self.log, self.topic = log, StateTopic(log, "rides.state", "g", record_bytes, **options)
        self.stored = self.topic.checkpoint(0, self.topic.read([0])[0])

    def commit(self, checkpoint):
        self.log.write(self.topic.writer.outputs(0, self.stored, checkpoint, ()))
        self.stored = checkpoint
        return self.log


@pytest.mark.slow
@pytest.mark.parametrize("record_bytes", [SMALL, DEFAULT_BATCH_BYTES])
@pytest.mark.parametrize("name", LARGE)
def test_large_state_goes_in_pieces_and_comes_back_whole(name, record_bytes):
    log = Owner(Compacted(), record_bytes).commit(LARGE[name])

    assert any("/pieces/" in key for key in log.live)
    assert max(map(len, log.live.values())) <= record_bytes
    assert Owner(log).stored == LARGE[name]


def test_state_that_fits_has_no_pieces_and_spare_ones_are_deleted_by_this_owner_or_the_next():
    owner = Owner(Compacted())
    most = len(owner.commit(wide(40)).live)
    assert 2 < len(owner.commit(wide(20, 20)).live) < most
    assert Owner(owner.log).stored == wide(20, 20)

    log = Owner(owner.log).commit(wide(1, 30))

    assert sorted(log.live) == ["g/0/baselines", "g/0/progress"]
    assert b"pieces" not in b"".join(log.live.values())


def test_state_that_fits_once_compressed_stays_whole_for_a_release_that_knows_no_pieces():
    owner = Owner(Compacted(), compressed=True)

    whole = owner.commit(wide(20)).live["g/0/baselines"]
    assert (len(whole) > 2 * SMALL, len(json.loads(whole)["baselines"]["drift"]["fixed"])) == (True, 20)
    assert "g/0/pieces/baselines/0" in owner.commit(wide(2000, 20)).live


def test_a_release_that_knows_no_pieces_finds_its_place_and_its_halt():
    checkpoint = replace(
        LARGE["a long halt"], state=replace(wide(40).state, accepted=LARGE["500 accepted"].state.accepted)
    )
    live = Owner(Compacted()).commit(checkpoint).live

    progress, baselines, accepted = (json.loads(live[f"g/0/{key}"]) for key in ("progress", "baselines", "accepted"))

    released = json.loads(archive.live_state()[f"{archive.GROUP}/7/progress"])
    assert [*progress] == [*released, "pieces"]
    assert (progress["next_offset"], progress["state"]["seen"], progress["halt"]["offset"]) == (10, 10, 10)
    assert (baselines["baselines"], accepted["fields"]) == ({"drift": {"partition": 3}}, {})


@pytest.mark.parametrize("name", LARGE)
def test_pieces_are_ignored_once_such_a_release_has_written_newer_state(name):
    log = Owner(Compacted()).commit(LARGE[name])
    newer = wide(1, 99)
    newer = replace(newer, state=replace(newer.state, accepted={"f0": Acceptance("later", (1, 2), None, 5)}))

    log.log += Owner(Compacted()).commit(newer).log

    assert Owner(log).stored == newer


def test_a_refusal_makes_pieces_smaller_until_the_topic_is_too_small_for_any():
    owner, sizes = Owner(Compacted(), DEFAULT_BATCH_BYTES), []

    for _ in range(20):
        largest = max(owner.topic.writer.outputs(0, None, wide(40), ()), key=lambda output: len(output.value or b""))
        sizes.append(len(largest.value))
        if not owner.topic.writer.write_smaller_than(largest):
            break

    assert sizes == sorted(set(sizes), reverse=True)
    assert sizes[-1] < SMALL < sizes[0]


def test_state_past_the_limit_is_refused_by_name():
    with pytest.raises(EnvironmentFailure, match=f"`baselines` state .* over the limit of {MAX_STATE_BYTES:,}"):
        next(in_pieces("baselines", bytes(MAX_STATE_BYTES + 1), StoredAccepted(fields={}), 0, SMALL))


def test_a_large_ledger_entry_takes_several_pages_and_loses_no_place():
    places = [(number % 3, number * 10**6) for number in range(10_000)]
    fixes = tuple(f"f{number} = f{number} / 100" for number in range(2000))
    entry, log = LedgerEntry(Outcome.FIXED, "someone", "2026-01-31T08:00:00+00:00", fixes=fixes, run="r"), Compacted()

    log.write(ledger_outputs(TOPICS, entry, 0, places, SMALL))

    ledger = Ledger.load(log, TOPICS)
    [found] = ledger.entries
    assert max(map(len, log.live.values())) <= SMALL
    assert (found.count, all(ledger.entry(*place) for place in places)) == (10_000, True)
    assert found.fixes == (*fixes[: len(found.fixes) - 1], f"… and {2001 - len(found.fixes):,} more")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("progress", None, "it is missing"),
        ("progress", b"\xff", "not JSON"),
        ("progress", b"[" * 100_000, "not JSON"),
        ("progress", b"[]", "no format"),
        ("progress", b'{"format":"1"}', "no format"),
        ("progress", b'{"format":2}', "newer release"),
        ("progress", b'{"format":1,"next_offset":-1}', "at next_offset"),
        ("baselines", b'{"format":1,"baselines":[]}', "at baselines"),
        ("baselines", b'{"format":1,"baselines":{"drift":{"learned":{"t":{"recent":"?"}}}}}', "learned.t.recent"),
        (
            "baselines",
            b'{"format":1,"baselines":{"drift":{"fixed":{"t":{"training":{"null_share":0,"shares":[1,0]}}}}}}',
            "bin",
        ),
        ("accepted", b'{"format":1,"fields":{"t":{"order":"o","held":[1,2],"baseline":7}}}', "fields.t.baseline"),
        ("claims/a/0", b"", "no format"),
        ("claims/a/0", b"\x01\x04", "cut short"),
        ("pieces/baselines/1", None, "it is missing"),
    ],
    ids=lambda part: repr(part)[:30],
)
def test_damage_is_named_by_its_topic_and_key(key, value, cause):
    log = Owner(Compacted()).commit(wide(40))
    log.log.append((f"g/0/{key}", value))

    with pytest.raises(EnvironmentFailure) as failure:
        Owner(log)

    assert f"the record g/0/{key} in the state topic rides.state cannot be read" in failure.value.message
    assert cause in str(failure.value)
    assert failure.value.hint


def test_a_piece_from_another_offset_is_refused():
    log = Owner(Compacted()).commit(wide(40))
    log.log.append(("g/0/pieces/baselines/0", Owner(Compacted()).commit(wide(41, 20)).live["g/0/pieces/baselines/0"]))

    with pytest.raises(EnvironmentFailure, match="not those that were written at offset 10"):
        Owner(log)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("g/order/accept/0/x", b'{"format":1,"kind":"accept","partition":0,"offset":1,"by":"b","at":"noon"}'),
        ("g/order/resume/0/", b"{}"),
        ("/ledger/rides/rides.validated/r/fixed/0", b'{"format":1,"outcome":"fixed"}'),
    ],
)
def test_a_damaged_order_or_ledger_page_stops_its_reader_until_it_is_deleted(key, value):
    def read():
        return StateTopic(log, TOPICS.state, "g").commands(), Ledger.load(log, TOPICS).entries

    log = Compacted({key: value})
    with pytest.raises(EnvironmentFailure, match=f"(?s){key} in the state topic rides.state .* with a null value"):
        read()

    log.log.append((key, None))

    assert read() == ([], [])


STRICT = "unknown_fields: quarantine\nwindow: {size: 200}\nfields: {id: long}"


def test_a_name_from_a_writers_schema_is_cleaned_and_an_ordinary_one_keeps_its_incident(tmp_path):
    gate = bench(tmp_path, STRICT)
    names = ["extra", "a\n\x1b[2J", "語" * 900]

    found = [gate.run(record(**{"id": "long", name: "null"}), [{"id": 1}]).violations[0][0] for name in names]

    assert found[0].incident == "c9332836"
    assert [one.field for one in found] == ["extra", r"a\n\x1b[2J", "語" * ((MAX_LABEL_BYTES - 3) // 3) + "…"]
    assert [(one.id, one.cause.field) for one in gate.state.incidents] == [(one.incident, one.field) for one in found]
    assert all(one.detail.isprintable() and len(one.detail.encode()) <= 2048 for one in gate.state.incidents)


def test_such_a_name_that_an_earlier_release_stored_does_not_come_back():
    kept = incident("extra", writer="2")
    log = Owner(Compacted()).commit(Checkpoint(10, State(10, (incident("x" * 10**5, writer="1"), kept))))

    assert Owner(log).stored.state.incidents == (kept,)


@pytest.mark.parametrize("batch", [70, 600])
def test_writers_open_only_so_many_incidents_and_all_their_records_are_stopped(tmp_path, batch):
    gate = bench(tmp_path, STRICT)
    values = [gate.encode(record(**{"id": "long", f"x{n}": "null"}), [{"id": n}])[0] for n in range(600)]
    most, reasons = 0, []

    for start in range(0, 600, batch):
        outcome = gate.send(values[start : start + batch])
        reasons += outcome.reasons
        most = max(most, len(gate.state.incidents))

    assert (most, reasons) == (MAX_WRITER_INCIDENTS, ["unknown_field"] * 600)
