"""`audit` accounts for every source record, and finds each way in which the outputs could be wrong."""

import time
import tracemalloc

import pytest
from confluent_kafka import Producer

from gatekeeper.audit.fingerprints import CopyFingerprint, CopyKind, SourceFingerprint, temporary_index
from gatekeeper.audit.report import MAX_DISCREPANCIES, Account, AuditReport, Fate
from gatekeeper.state.ledger import Outcome
from tests.support.books import FIRST_MS, HOUR_MS, Books
from tests.support.stream import readings
from tests.support.topics import Raw


@pytest.fixture
def books(kafka, topic, tmp_path, capsys):
    return Books(kafka.bootstrap, topic, tmp_path, capsys, kafka)


def counts(report):
    return {fate: report[fate] for fate in map(str, Fate) if report[fate]}


def findings(report):
    return [(each["kind"], each["first_offset"], each["last_offset"]) for each in report["findings"]]


def test_a_real_gates_work_adds_up(stream):
    stream.create(
        """
        fields:
          id: {type: long, min: 0, on_fail: default, default: 0}
          level: {type: double, max: 100}
        """,
        partitions=3,
    )
    rows = [*readings([1, 2, 500, 3, 4, 5]), {"id": -1, "level": 1.0}]
    stream.send(rows, key=b"k", headers=[("a", b"1"), ("a", None), ("gatekeeper.reason", b"of another gate")])
    stream.send(rows, id_in_header=True, partition=1)
    stream.send_raw([Raw(None, b"tombstone"), Raw(b""), Raw(b"junk", b"")])
    stream.run()
    stream.send(readings([1, 2]))
    fix = ("--fix", "level = level / 10", "--where", "level = 500", "--drop-header", "a")
    stream.command("quarantine", "redrive", *fix, "--reason", "out_of_range", "--apply")
    stream.command("quarantine", "dismiss", "--key", "", "--note", "junk", "--apply")

    report = stream.report("audit")

    assert counts(report) == {"validated": 11, "defaulted": 2, "fixed": 2, "dismissed": 1, "waiting": 1, "pending": 2}
    assert (report["records"], report["clean"], report["findings"], report["notes"]) == (19, True, [], [])


def test_every_way_out_of_quarantine_has_its_own_count(books):
    books.create()
    pointer = books.held(7, reason="too_large", value=b"", key=None, headers=[])
    fixed = books.released(3, {"fixed": "level"}, value=b"repaired")
    books.write(range(10), [0, 8, books.released(2), fixed], [1, 2, 3, 4, 5, 6, pointer])
    books.judged_to(9)
    for outcome, offset in zip(Outcome, (2, 3, 4, 5), strict=True):
        books.settle(outcome, offset)

    assert books.command("audit") == (
        "test@1.0.0: 10 records of rides, in 1 partition\n"
        "  2  validated\n"
        "  1  redriven      released from quarantine\n"
        "  1  fixed         repaired and released\n"
        "  3  waiting       in quarantine\n"
        "  1  dismissed\n"
        "  1  superseded    not released, because its key has a later record\n"
        "  1  pending       not judged yet\n"
        "\n"
        "No record is lost, doubled, changed or out of order.\n"
    )


def test_a_lost_a_doubled_a_changed_and_a_reordered_record_are_each_found(books):
    books.create()
    books.write(range(12), [0, 4, 5, 5, books.copy(6, value=b"other"), 8, 9, 7, Raw(b"from a script"), 10, 11])
    books.judged_to(12)

    assert books.command("audit", exit_code=1) == (
        "test@1.0.0: 12 records of rides, in 1 partition\n"
        "  6  validated\n"
        "  3  lost\n"
        "  1  doubled\n"
        "  1  changed\n"
        "  1  reordered\n"
        "  1  stray         in an output topic, but a copy of no source record\n"
        "\n"
        "rides/0/1..3: lost: the gate has passed it, but it is in neither output topic\n"
        "rides/0/5: doubled: it is in the validated topic more than once"
        " (see rides.validated/0/2, rides.validated/0/3)\n"
        "rides/0/6: changed: its validated copy differs in: value (see rides.validated/0/4)\n"
        "rides/0/7: reordered: its copy comes after that of a later record (see rides.validated/0/7)\n"
        "rides.validated/0/8: stray: it has no gatekeeper.source header, so it did not come through a gate\n"
    )


def test_key_value_headers_partition_and_timestamp_are_all_compared(books):
    books.create(partitions=2)
    validated = [
        books.copy(0, key=None),
        books.copy(1, value=None),
        books.copy(2, headers=[("trace", None), ("trace", b"2")]),
        books.copy(3, partition=1),
        books.copy(4, timestamp=5),
        books.copy(5, marks={"defaulted": "level"}, value=b"allowed", key=b"not allowed"),
        books.released(8, value=b"not marked as fixed"),
    ]
    wrong_time = books.copy(7, marks={"reason": "rule", "timestamp": "5"})
    books.write(range(9), validated, [books.held(6, value=b""), wrong_time, 8])
    books.judged_to(9)

    report = books.report("audit", exit_code=1)

    assert counts(report) == {"changed": 9}
    assert [each["detail"].rpartition(": ")[2] for each in report["findings"]] == [
        *("key", "value", "headers", "partition", "timestamp", "key", "value", "timestamp", "value")
    ]


def test_a_redrive_may_leave_headers_off_but_alter_none(books):
    books.create()
    released = [books.released(0, headers=[]), books.released(1, headers=[("trace", b"other")])]
    books.write(range(3), [*released, books.copy(2, headers=[])], [0, 1])
    books.judged_to(3)

    report = books.report("audit", exit_code=1)

    assert (counts(report), findings(report)) == ({"redriven": 1, "changed": 2}, [("changed", 1, 2)])


def test_faults_around_the_quarantine_are_found(books):
    books.create()
    books.write(range(8), [0, books.released(2), books.released(2), books.copy(20)], [0, 1, 1, 2, 3, 5, 4, 6])
    books.judged_to(8)
    books.settle(Outcome.REDRIVEN, 2, 3)

    report = books.report("audit", exit_code=1)

    assert findings(report) == [
        *(("doubled", offset, offset) for offset in (0, 1, 2)),
        *(("lost", 3, 3), ("reordered", 4, 4), ("lost", 7, 7), ("stray", 20, 20)),
    ]


@pytest.mark.parametrize(("validated", "notes"), [([0, 1, 2, 0, 1], 1), ([0, 1, 0, 1], 0)])
def test_copies_from_beyond_the_sources_end_suggest_that_it_was_made_anew(books, validated, notes):
    books.create()
    books.write(range(2), validated)
    books.judged_to(2)

    report = books.report("audit", exit_code=1)

    assert (report["doubled"], sum("made anew" in note for note in report["notes"])) == (2, notes)


def test_an_aborted_copy_is_no_copy(books):
    books.create()
    books.write(range(2))
    books.transact(books.topics.validated, aborted=[books.copy(0), books.copy(1)], committed=[books.copy(0)])
    books.judged_to(2)

    assert counts(books.report("audit", exit_code=1)) == {"validated": 1, "lost": 1}


def test_the_marks_of_a_gate_upstream_are_not_taken_for_this_ones(books):
    books.create()
    marks = [("gatekeeper.redriven", b"up.quarantine/0/0"), ("gatekeeper.fixed", b"a"), ("gatekeeper.defaulted", b"b")]
    source = books.original(0, headers=[("gatekeeper.source", b"up/0/9"), *marks])
    books.write([source], [books.copy(0, headers=marks)])
    books.judged_to(1)

    assert counts(books.report("audit")) == {"validated": 1}


def test_records_before_the_first_run_are_skipped_but_its_first_record_can_be_lost(books):
    books.create()
    books.write(range(6), [4, 5])
    books.judged_to(6, seen=3)

    assert counts(books.report("audit", exit_code=1)) == {"skipped": 3, "lost": 1, "validated": 2}
    assert counts(books.report("audit", "--offsets", "2..3", exit_code=1)) == {"skipped": 1, "lost": 1}


def test_what_retention_has_deleted_is_unverifiable_and_hides_no_later_loss(books):
    books.create()
    books.write(range(8), [1, 2, 3, 4, 5, 7], [0])
    books.judged_to(8)
    books.expire(books.topics.source, 1)
    books.expire(books.topics.validated, 3)

    report = books.report("audit", exit_code=1)

    assert report["unverifiable_because"] == {"source_gone": 1, "copy_expired": 3}
    assert findings(report) == [("lost", 6, 6)]
    assert report["notes"] == ["rides has deleted its oldest records. Those that left no copy are not counted."]
    assert findings(books.report("audit", "--offsets", "6..", exit_code=1)) == [("lost", 6, 6)]


def test_an_emptied_quarantine_excuses_only_records_older_than_its_retention(books):
    books.create(quarantine={"retention.ms": 24 * HOUR_MS})
    books.write([0, 1, books.original(2, timestamp=time.time_ns() // 1_000_000)], [1], [0])
    books.judged_to(3)
    books.expire(books.topics.quarantine, 1)

    report = books.report("audit", exit_code=1)

    assert (counts(report), findings(report)) == ({"validated": 1, "unverifiable": 1, "lost": 1}, [("lost", 2, 2)])


def test_records_deleted_before_their_verdict_are_lost(books):
    books.create()
    books.write(range(6), [0, 1])
    books.judged_to(2)
    books.expire(books.topics.source, 5)

    report = books.report("audit", exit_code=1)

    assert (counts(report), findings(report)) == ({"unverifiable": 2, "lost": 3, "pending": 1}, [("lost", 2, 4)])


@pytest.mark.parametrize(("policy", "lost"), [("compact", [1]), ("delete", [0, 1, 2, 3])])
def test_compaction_excuses_only_a_record_whose_key_came_again(books, policy, lost):
    books.create(validated={"cleanup.policy": policy})
    source = [0, 1, 2, books.original(3, key=b"key 2", value=None), books.original(4, key=b"key 0")]
    books.write(source, [books.copy(4, key=b"key 0")])
    books.judged_to(5)

    report = books.report("audit", "--offsets", "..3", exit_code=1)

    assert findings(report) == [("lost", lost[0], lost[-1])]
    assert report["unverifiable_because"].get("copy_compacted", 0) == 4 - len(lost)


@pytest.mark.parametrize(("policy", "fate", "exit_code"), [("compact", "unverifiable", 0), ("delete", "stray", 1)])
def test_a_copy_outlives_its_original_only_on_a_compacted_source(books, policy, fate, exit_code):
    books.create(source={"cleanup.policy": policy})
    # An aborted record and its marker leave the same hole that compaction does.
    books.transact(books.topics.source, aborted=[books.original(0)], committed=[books.original(2)])
    books.write(validated=[0, 2])
    books.judged_to(4)

    assert counts(books.report("audit", exit_code=exit_code)) == {"validated": 1, fate: 1}


def test_a_range_takes_exactly_its_records_and_finds_their_doubles_however_late(books):
    books.create(partitions=2)
    backdated = {"timestamp": FIRST_MS + 401 * HOUR_MS + 1}
    source = [*range(500), books.original(500, **backdated), books.original(0, 1)]
    validated = [*range(403), *range(404, 500), books.copy(500, **backdated), books.copy(0, 1), 402]
    books.write(source, validated, [403])
    books.judged_to(501)
    books.judged_to(1, partition=1)
    hours_400_to_404 = ("--since", "2023-12-01T14:13:20Z", "--until", "2023-12-01T18:13:20Z")

    by_time = books.report("audit", *hours_400_to_404, exit_code=1)

    assert counts(by_time) == {"validated": 3, "doubled": 1, "waiting": 1}
    assert by_time["partitions"] == [
        {"partition": 0, "first_offset": 400, "last_offset": 500, "gate_offset": 501},
        {"partition": 1, "first_offset": None, "last_offset": None, "gate_offset": 1},
    ]
    assert counts(books.report("audit", "--offsets", "403..410")) == {"validated": 7, "waiting": 1}
    assert counts(books.report("audit", "--partition", 1)) == {"validated": 1}
    assert books.report("audit", "--since", "1h")["records"] == 0


def test_completeness_is_what_was_delivered_against_a_count_from_elsewhere(books):
    books.create()
    books.write(range(11), range(9), [9])
    books.judged_to(10)

    assert books.report("audit", "--expected", 9)["completeness"]["met"]
    assert not books.report("audit", "--expected", 10, exit_code=1)["completeness"]["met"]

    books.contract.write_text(books.contract.read_text() + "guarantees: {completeness: {per: 1d, min: 90%}}")
    one_day = ("--since", "2023-11-14T12:00:00Z", "--until", "2023-11-15T12:00:00Z")

    assert books.command("audit", "--expected", 10, *one_day).endswith(
        "Completeness is met: 9 of 10 expected records were delivered (90%; at least 90% is required).\n"
    )
    assert books.command("audit", "--expected", 11, exit_code=1).endswith(
        "Completeness is missed: 9 of 11 expected records were delivered (81.8181%; at least 90% is required)."
        " 1 more may yet count, being pending or unverifiable.\n"
        "Completeness is promised per 1d, and this range is not that.\n"
    )


def test_mistakes_are_explained(books):
    assert "the topic rides does not exist" in books.command("audit", exit_code=3)
    books.create()
    assert "no gate of the group rides.group has worked on rides" in books.command("audit", exit_code=2)
    assert "rides has no partition 3" in books.command("audit", "--partition", 3, exit_code=2)
    assert "is not a time" in books.command("audit", "--since", "noon", exit_code=2)
    books.judged_to(0)
    assert books.report("audit", "--offsets", "9" * 19)["records"] == 0


def test_it_works_on_the_demos_broker(topic, tmp_path, capsys):
    cluster = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = cluster.list_topics(timeout=10).brokers.values()
    books = Books(f"{broker.host}:{broker.port}", topic, tmp_path, capsys)
    books.write(range(5), [0, 2, books.released(1)], [1, 3])
    books.judged_to(4)
    books.settle(Outcome.REDRIVEN, 1)

    assert counts(books.report("audit")) == {"validated": 2, "redriven": 1, "waiting": 1, "pending": 1}
    assert counts(books.report("audit", "--since", "2023-11-15T00:00:00Z")) == {
        "validated": 1,
        "waiting": 1,
        "pending": 1,
    }


@pytest.mark.slow
def test_memory_does_not_grow_with_the_records_or_their_faults():
    def peak_bytes(records):
        report = AuditReport()
        tracemalloc.start()
        with temporary_index() as index:
            for start in range(0, records, 1000):
                offsets = range(start, start + 1000)
                index.add_originals([SourceFingerprint(0, each, each, 1, 1, 1, 1, False) for each in offsets])
                index.add_copies(
                    [CopyFingerprint(0, each, int(CopyKind.VALIDATED), 0, each, 1, 1, 1, 1) for each in offsets[::2]]
                )
            for original, copies in index.paired():
                report.add("rides", 0, original.offset, Account(Fate.VALIDATED if copies else Fate.LOST))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (report.counts[Fate.LOST], len(report.discrepancies)) == (records // 2, MAX_DISCREPANCIES)
        return peak

    assert peak_bytes(30_000) < 1.5 * peak_bytes(3000)
