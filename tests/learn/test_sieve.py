"""What is left of a history from which a gate's faults are taken out, and which limits an update loosens."""

from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.columns.columns import OFFSET, Columns
from gatekeeper.errors import UnusableInput
from gatekeeper.learn.loosening import loosened_limits
from gatekeeper.learn.offsets import Offsets
from gatekeeper.learn.sieve import Judged, Sieve
from tests.judge.drift.stations import HISTORY, SIZE, learned_from, learned_once, readings

ROW = pl.int_range(pl.len())
RANGES = st.lists(st.builds(range, st.integers(0, 40), st.integers(0, 40)), max_size=6)


def members(offsets):
    return {offset for offset in range(-5, 50) if offset in offsets}


def held(*spans):
    return Judged(quarantined=Offsets.spanning(*spans), incidents=Offsets.spanning(*spans))


def parts(judged, records, faults=None):
    sieve = Sieve({0: judged}, {0: range(records)}, SIZE)
    found = [part for _, part in sieve.sift(0, Columns(pl.DataFrame({OFFSET: range(records)}), faults or {}))]
    return found, +sieve.left_out


@given(RANGES, RANGES)
def test_offsets_behave_as_sets_do(some, others):
    a, b = Offsets.spanning(*some), Offsets.spanning(*others)
    x, y = set().union(*some), set().union(*others)

    assert [members(one) for one in (a, a | b, a & b, a - b)] == [x, x | y, x & y, x - y]
    assert (a.count, (a - b).edges.tolist()) == (len(x), Offsets.of(sorted(x - y)).edges.tolist())


def test_single_records_are_taken_out_without_a_break_and_faults_keep_their_record():
    [part], left_out = parts(Judged(quarantined=Offsets.of([1, 3])), 6, {3: ["held"], 4: ["kept"]})

    assert (part.frame[OFFSET].to_list(), part.faults, left_out) == ([0, 2, 4, 5], {2: ["kept"]}, {"quarantined": 2})


def test_a_subsets_incident_is_taken_out_whole_with_a_window_on_either_side():
    found, left_out = parts(held(*(range(at, at + 1) for at in range(2000, 3000, 4))), 5000)

    assert [(part.frame[OFFSET][0], part.frame[OFFSET][-1]) for part in found] == [(0, 1899), (3097, 4999)]
    assert left_out == {"quarantined": 250, "beside_incident": 947}


def test_where_an_incident_fills_most_of_history_only_its_edges_go():
    _, left_out = parts(held(*(range(at, at + 1) for at in range(500, 4500, 4))), 5000)

    assert left_out == {"quarantined": 1000, "beside_incident": 350}


def test_what_someone_released_unchanged_stays_though_it_lies_in_an_incident():
    judged = replace(held(range(2000, 2200)), vouched=Offsets.spanning(range(2200, 2400)))

    assert [part.frame[OFFSET][0] for part in parts(judged, 5000)[0]] == [0, 2200]


def test_the_ends_of_a_gap_make_no_step():
    rows = readings()[:6000].select(level=pl.col("flow") + ROW.clip(2000, 4000) / 20)
    sieve = Sieve({0: Judged(quarantined=Offsets.spanning(range(2000, 4000)))}, {0: range(6000)}, SIZE)

    def worst(learned):
        return max(learned.profile.fields["level"].limits[check].worst for check in ("step", "jump"))

    joined = worst(learned_from(pl.concat([rows[:2000], rows[4000:]])))
    assert worst(learned_from(rows, sieve=sieve)) < joined / 4


def test_a_history_with_nothing_left_is_refused():
    with pytest.raises(UnusableInput, match="a gate held, marked or has yet to judge every record"):
        learned_from(readings()[:200], sieve=Sieve({0: held(range(200))}, {0: range(200)}, SIZE))


def loosened(**changes):
    old = learned_once()
    new = learned_from(readings()[:HISTORY].select("at", "station", "load", "humidity").with_columns(**changes))
    return [f"{one.field}, {one.change}" for one in loosened_limits(new.contract, old.profile, new.profile)]


def test_a_fault_in_one_segment_of_history_is_listed_too():
    faulty = pl.when(ROW.is_between(3000, 3500) & (pl.col("station") == "west")).then(pl.col("load") * 100)

    assert any(line.startswith("load, evidence of") for line in loosened(load=faulty.otherwise("load")))


def test_the_limits_that_a_fault_in_history_loosens_are_listed():
    during = pl.when(ROW.is_between(3000, 3500))
    found = loosened(
        load=during.then(pl.col("load") * 100).otherwise("load"),
        humidity=during.then(None).otherwise("humidity"),
        station=pl.when(ROW % 50 == 0).then(pl.lit("n")).otherwise("station"),
    )

    assert loosened() == []
    assert {"station, codes: 4 known, now 1 more", "humidity, nulls: guarded, now unguarded"} <= {*found}
    assert {"load, usual range", "load, steps"} <= {line.partition(":")[0] for line in found}
