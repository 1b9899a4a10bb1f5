"""What `Judge.judge_batch` decides beyond the contract's rules, and what it tells about each episode."""

from dataclasses import replace

import polars as pl
import pytest

from gatekeeper.findings.guesses import Rescaled
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.judge.incidents.acceptance import AcceptCommand
from gatekeeper.judge.judge import Judge, PartitionInput
from gatekeeper.judge.verdicts import Ending
from tests.judge.drift.stations import SIZE, Gate, columns_of, served
from tests.support.judging import bench, record

X = record(x="int")
RANGED = "window: {size: 4}\nfields: {x: {type: int, min: 0}}"
GOOD, BAD = [1, 2, 3, 4], [-1, -2, -3, 4]
CENTS = {"load": pl.col("load") * 100}


def judged(gate, numbers, schema=X, breaker=None, resumed_offset=None):
    """The verdicts of more records, which lie at every other offset."""
    first = 2 * gate.state.seen
    values = gate.encode(schema, [{schema["fields"][0]["name"]: number} for number in numbers])
    columns = gate.decode(values).placed(range(first, first + 2 * len(values), 2))
    given = PartitionInput(len(values), gate.state, first, resumed_offset)
    [(verdicts, gate.state)] = gate.judge.judge_batch(columns, [given], 0, breaker)
    return verdicts


def events(verdicts):
    return [(change.incident.since_offset, change.offset, change.ending) for change in verdicts.changes]


def applied(verdicts):
    return [(one.incident.since_offset, one.first_offset, one.last_offset, one.count) for one in verdicts.applied]


def test_each_episode_tells_where_it_opened_which_records_it_held_and_why_it_closed(tmp_path):
    gate = bench(tmp_path, RANGED)

    first, second = judged(gate, GOOD + BAD + BAD), judged(gate, BAD + GOOD + BAD)

    assert (events(first), applied(first)) == ([(8, 8, None)], [(8, 8, 22, 8)])
    assert events(second) == [(8, 32, Ending.RECOVERED), (40, 40, None)]
    assert applied(second) == [(8, 24, 30, 4), (40, 40, 46, 4)]


def test_the_episode_of_a_schema_ends_once_a_window_has_none_of_its_records(tmp_path):
    gate = bench(tmp_path, RANGED)

    opened = judged(gate, [1, 2], record(y="int"))

    assert (events(opened), applied(opened)) == ([(0, 0, None)], [(0, 0, 2, 2)])
    assert events(judged(gate, [3, 4, *GOOD])) == [(0, 14, Ending.SCHEMA_GONE)]


def test_an_episode_ends_when_its_rule_changes(tmp_path):
    gate = bench(tmp_path, RANGED)
    judged(gate, BAD)
    gate.judge = bench(tmp_path, RANGED.replace("min: 0", "min: -9")).judge

    assert events(judged(gate, BAD)) == [(0, 8, Ending.RULE_CHANGED)]


def test_a_warning_gives_way_to_a_new_episode_when_its_rule_fails(tmp_path):
    gate = Gate(tmp_path, flow="drift: {mode: fixed, psi: none, p5: none, p95: none, median: {warn: 0.2, stop: 0.9}}")
    gate.send(served(windows=1, flow=pl.col("flow") * 1.4))

    changes = gate.send(served(first=1, windows=1, flow=pl.col("flow") * 100)).changes

    assert [(change.incident.action, change.offset, change.ending) for change in changes] == [
        ("warn", SIZE, Ending.ESCALATED),
        ("quarantine", SIZE, None),
    ]


def test_the_breaker_halts_where_a_window_ends_and_stays_off_until_a_record_passes(tmp_path):
    gate = bench(tmp_path, RANGED)

    assert judged(gate, GOOD + BAD * 4, breaker=5).count == 12
    halt = judged(gate, BAD, breaker=5).halt
    assert (halt.offset, halt.violation.figures) == (24, {"streak": 8, "limit": 5})
    assert judged(gate, BAD * 3 + GOOD + BAD * 3, breaker=5, resumed_offset=24).count == 24


def test_a_judge_of_records_alone_holds_no_window_and_no_duplicate(tmp_path):
    gate = bench(tmp_path, RANGED.replace("min: 0", "min: 0, unique: {within: 9}"))
    gate.judge = Judge(gate.contract, records_only=True)

    verdicts = judged(gate, BAD + BAD)
    assert verdicts.quarantined_rows == {0, 1, 2, 4, 5, 6}
    assert verdicts.quarantined_mask.tolist() == [row in verdicts.quarantined_rows for row in range(verdicts.count)]


@pytest.fixture
def held(tmp_path):
    """A partition whose first two windows were held for drift."""
    gate = Gate(tmp_path)
    gate.send(served(windows=2, **CENTS))
    return gate


def accepting(gate, command, now_ms, sent_ms=()):
    """Apply the command, and judge a window with the same change for each of the times."""
    seen, stamps = gate.state.seen, [stamp for stamp in sent_ms for _ in range(SIZE)]
    rows = served(seen // SIZE, len(sent_ms), **CENTS)
    columns = columns_of(rows, gate.contract, seen, timestamps=stamps) if stamps else None
    given = PartitionInput(len(stamps), gate.state, seen, accepts=[command])
    [(verdicts, gate.state)] = gate.judge.judge_batch(columns, [given], now_ms)
    return verdicts


def test_a_command_closes_only_the_episode_that_it_names_and_needs_no_records(held):
    assert events(accepting(held, AcceptCommand("a", "load", offset=7, from_ms=0), 0)) == []
    assert events(accepting(held, AcceptCommand("b", "load", offset=0, from_ms=0), 0)) == [(0, 200, Ending.ACCEPTED)]
    assert held.state.accepted["load"].held == (0, 200)


def test_a_timed_acceptance_covers_records_sent_in_time_however_late_they_are_judged(held):
    command = AcceptCommand("a", "load", offset=0, from_ms=1000, until_ms=2000)

    covered = accepting(held, command, now_ms=9000, sent_ms=[1500, 1999, 2000])
    after = accepting(held, command, now_ms=9000, sent_ms=[2000])

    assert (covered.count, covered.quarantined_rows) == (2 * SIZE, set())
    assert len(after.quarantined_rows) == SIZE


@pytest.mark.parametrize(("now_ms", "quarantined"), [(1999, 0), (2000, SIZE)])
def test_the_clock_ends_a_timed_acceptance_for_records_with_no_timestamp(held, now_ms, quarantined):
    command = AcceptCommand("a", "load", offset=0, from_ms=1000, until_ms=2000)

    assert len(accepting(held, command, now_ms, sent_ms=[None]).quarantined_rows) == quarantined


def test_a_held_record_has_the_finding_and_the_conversion_as_data(held):
    [found] = held.send(served(first=2, windows=1, **CENTS)).violations[0]

    assert (found.kind, found.field, found.since_offset) == ("coarser_grid", "load", 0)
    assert found.figures == {"step": 100, "usual_step": 1}
    assert found.guess.conversion == Rescaled(100)


def test_a_stored_finding_comes_back_only_if_it_says_what_the_checkpoint_does(held):
    [incident] = held.state.incidents
    words = text_only(incident.cause.reason, incident.detail, "load", likely_cause=incident.likely_cause)
    restored = replace(held.state, incidents=(replace(incident, finding=words),))
    stale = incident.finding.with_figures(step=10)

    assert restored.with_findings({incident.key: incident.finding}).incidents == (incident,)
    assert restored.with_findings({incident.key: stale}).incidents == restored.incidents
