"""The sieve only saves work: its sums are the long way's, and it passes over nothing that a closer look would find."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.columns.columns import Columns
from gatekeeper.judge.judge import PartitionInput
from gatekeeper.judge.subsets import value_digest
from gatekeeper.judge.tracing.cells import BatchCells
from gatekeeper.judge.tracing.chances import MODERATE
from gatekeeper.judge.tracing.effects import FieldRows
from gatekeeper.judge.tracing.first_signs import has_first_sign
from gatekeeper.judge.tracing.level_sums import BatchLevels, LevelWindow
from gatekeeper.judge.tracing.levels import moved_on
from gatekeeper.judge.tracing.sieve import lanes
from gatekeeper.judge.tracing.sieve.batch import PartitionSieve
from gatekeeper.judge.tracing.sieve.sifting import Sifting
from gatekeeper.judge.tracing.sieve.sums import HIGHEST_BAR, PACK, Blocks, packed, unpacked
from gatekeeper.judge.tracing.steps import step_alarm
from gatekeeper.judge.tracing.traces import FieldLevels
from gatekeeper.judge.verdicts import Haste, Misgiving
from tests.judge.drift.stations import Gate, columns_of
from tests.judge.tracing.tills import ROW, clean, learned_once, spoiled, till_gate

col = pl.col
LEAST = {lanes.HINT: Misgiving.HINT, lanes.DOUBT: Misgiving.DOUBT}


@settings(max_examples=40, deadline=None)
@given(
    sizes=st.lists(st.sampled_from([1, 2, 31, 32, 33, 700, 4200]), min_size=1, max_size=4),
    count=st.integers(1, 6),
    least=st.sampled_from([-128, -40, 0]),
    most=st.sampled_from([20, 128]),
    seed=st.integers(0, 100),
)
def test_sums_in_blocks_are_those_of_one_row_after_another(sizes, count, least, most, seed):
    rng, length = np.random.default_rng(seed), sum(sizes)
    rows, evidence = rng.permutation(length), rng.integers(least, most + 1, (count, length))
    before = rng.choice([0, 0, 90, 70_000], (-(-count // PACK) * PACK, len(sizes)))
    blocks = Blocks(rows, np.array(sizes))

    sums = blocks.sums(packed(evidence, length), before)

    for subset, own in enumerate(np.split(rows, np.cumsum(sizes)[:-1])):
        expected, last = [], before[:count, subset]
        for row in own:
            expected.append(last := np.maximum(last + evidence[:, row], 0))
        found = sums.at(blocks.places(blocks.first_slots[subset] + np.arange(len(own))))[:count].T
        assert np.array_equal(np.minimum(found, HIGHEST_BAR + 1), np.minimum(expected, HIGHEST_BAR + 1))
        assert np.array_equal(sums.peaks[:count, blocks.subsets == subset].max(axis=1), found.max(axis=0))
        assert np.array_equal(sums.after[:count, subset], last)


def steady_gate(folder):
    """Its prices are watched for slight steps too, and its weights for broken rules."""
    learned = learned_once()
    price = learned.profile.models["price"]
    price = price.model_copy(update={"magnitudes": price.magnitudes.model_copy(update={"is_steady": True})})
    profile = replace(learned.profile, models=learned.profile.models | {"price": price})
    return Gate(folder, learned=replace(learned, profile=profile), weight="min: 190")


def cells_of(gate, rows):
    return BatchCells(gate.judge.record_rules.examine(columns_of(rows, gate.contract)).frame)


def restless(rng):
    """Brief faults of every kind, many too slight to be traced, in a stream whose levels and segments move."""
    rows = clean().slice(rng.randrange(4000), 1300).with_columns((col("weight") * (1 + ROW / 3000)).cast(pl.Int64))
    places = [True, True, col("host") == "pod-1", col("currency") == "PLN", ROW % 4 == 0]
    changes = [
        *({"price": (col("price") * factor).round(2)} for factor in (100, 0.08, -1, 0, 2.5, 0.4, 0.75, 1.3)),
        *({"weight": col("weight") * factor} for factor in (12, 0.4, 0.3, 0)),
        *({name: pl.lit(None)} for name in ("price", "weight", "currency", "host")),
        *({"currency": pl.lit(code)} for code in ("pln", "CZK")),
        {"price": col("price").round(0)},
    ]
    rows = spoiled(rows, 1150, 1200, price=(col("price") * rng.choice([0.73, 1.37])).round(2))
    for change in rng.sample(changes, 9):
        first = rng.randrange(150, 1250)
        rows = spoiled(rows, first, first + rng.choice([2, 4, 7, 12, 45]), rng.choice(places), **change)
    return rows


def serve(gate, streams, rng, most, hastes):
    """Any few of the partitions are in each batch. Gives the last states."""
    states, arrived = [gate.judge.first_state(number) for number in range(len(streams))], [0] * len(streams)
    while left := [number for number, rows in enumerate(streams) if states[number].seen < rows.height]:
        chosen, parts, inputs = rng.sample(left, rng.randint(1, len(left))), [], []
        for number in chosen:
            rows, state = streams[number], states[number]
            arrived[number] += rng.randint(1, most)
            parts.append(columns_of(rows[state.seen : arrived[number]], gate.contract, state.seen))
            haste = rng.choice(hastes) if arrived[number] < rows.height else Haste.ALL
            inputs.append(PartitionInput(len(parts[-1]), state, haste=haste))
        for number, (_, state) in zip(chosen, gate.judge.judge_batch(Columns.joined(parts), inputs, 0), strict=True):
            states[number] = state
    return states


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("most", "hastes"), [(900, [Haste.NONE]), (50, [Haste.ALL, Haste.UNLESS_IN_DOUBT])], ids=["backlog", "live"]
)
def test_the_sieve_passes_over_nothing_that_a_closer_look_would_find(tmp_path, monkeypatch, most, hastes, seed):
    gate, rng, outcomes, suspects = steady_gate(tmp_path), random.Random(seed), Counter(), PartitionSieve.suspects

    def compare(sieve, levels, rows, span, least_bar, *, signs):
        found = suspects(sieve, levels, rows, span, least_bar, signs=signs)
        own = slice(span.start - rows.start, span.stop - rows.start)
        for name, level in levels.items():
            screen = gate.judge.tracing.screens[name]
            screened, given = screen.screen(sieve.cells, level, rows, span, None), (sieve.cells, level, rows, None)
            matters = (
                screened.alarms
                or (least_bar in LEAST and screened.misgiving >= LEAST[least_bar])
                or step_alarm(screen.watch, *given)
                or (signs and has_first_sign(FieldRows(screen.watch, *given), own))
            )
            outcomes[name in found, bool(matters)] += 1
        return found

    monkeypatch.setattr(PartitionSieve, "suspects", compare)

    serve(gate, [restless(rng) for _ in range(3)], rng, most, hastes)

    assert outcomes[False, True] == 0
    assert outcomes[False, False] > 2 * outcomes[True, False]
    assert outcomes[True, True] >= 5


@pytest.mark.parametrize("segments", [{}, {value_digest("PLN"): 1.1, value_digest("CZK"): -2.0}])
def test_some_lane_is_nowhere_below_each_line_at_every_level_that_its_reference_covers(tmp_path, segments):
    gate, rows = till_gate(tmp_path), range(1300)
    stream = spoiled(clean(1300), 0, 1300, price=col("price") * ((ROW - 650) / 100).exp())
    screen = gate.judge.tracing.screens["price"]
    cells = cells_of(gate, spoiled(stream, 0, 1300, ROW % 5 == 0, currency=pl.lit("CZK"))).of(screen.watch)
    field, reference = lanes.FieldLanes(screen), FieldLevels("", 0.5, segments)
    nearby = [FieldLevels("", 0.5 + step / 10, segments) for step in range(-4, 5)]

    evidence = unpacked(field.packs(cells, [(rows, reference)]))

    covered = [levels for levels in nearby if field.covers(reference, levels)]
    assert len({levels.bins for levels in covered}) == 3
    for levels in covered:
        by_line = screen.tables(levels.bins)[0][:, cells.read(levels, rows)[0]]
        for line, own in zip(screen.lines, by_line, strict=False):
            assert (evidence * (1 + (line.symptom in MODERATE)) >= own).all(axis=1).any(), (line, levels)


@pytest.mark.parametrize("name", ["price", "weight"])
def test_a_level_from_a_batchs_sums_is_the_one_that_its_window_gives(tmp_path, name):
    gate, rng, outcomes = till_gate(tmp_path), random.Random(name), Counter()
    windows = [LevelWindow(max(0, stop - 300), stop - 100, stop) for stop in range(100, 1301, 100)]
    for factor in 1, 1.7, 1.9, 19, 22, 0.05:
        rows = spoiled(
            restless(rng),
            600,
            900,
            (col("currency") == "HUF") & ((ROW % 4 == 0) | (factor < 2)),
            **{name: col(name) * factor},
        )
        cells = cells_of(gate, rows).of(gate.judge.tracing.watches[name])
        shortcut = BatchLevels(windows, rows.height)
        for window in windows * 6:
            levels = FieldLevels("", round(rng.uniform(-0.12, 0.12), 3))
            found = shortcut.moved_on(levels, cells, window)
            expected = moved_on(levels, cells, range(window.first, window.stop), 100, None)
            outcomes[bool(found), bool(expected.segments)] += 1
            assert found is None or repr(found) == repr(expected)

    assert outcomes[True, False] > 50
    assert name == "weight" or outcomes[False, True] > 10


@pytest.fixture
def sifted_rows(monkeypatch):
    found, sift = [], Sifting.__init__

    def count(sifting, sieve, batch, stretches, **more):
        found.append(sum(len(one.rows) for one in stretches))
        sift(sifting, sieve, batch, stretches, **more)

    monkeypatch.setattr(Sifting, "__init__", count)
    return found


def test_an_early_verdict_sifts_only_its_new_records(tmp_path, sifted_rows):
    gate = till_gate(tmp_path)
    gate.send(clean(1000))
    gate.send(clean(1020)[1000:])
    sifted_rows.clear()

    gate.send(clean(1420)[1020:], step=20)

    assert sifted_rows == [20] * 20


def test_sums_that_are_not_of_the_last_records_are_not_used(tmp_path, sifted_rows):
    gate = till_gate(tmp_path)
    gate.send(clean(1000))
    gate.send(clean(1020)[1000:])
    earlier = gate.state.tracing
    gate.send(clean(1040)[1020:])
    gate.state = replace(gate.state, tracing=earlier)

    gate.send(clean(1060)[1040:])

    assert sifted_rows[-1] > 600


def test_a_fault_whose_records_come_one_to_a_batch_is_found_as_after_a_restart_before_each(tmp_path):
    rows = spoiled(clean(1060), 1025, 1060, col("host") == "pod-2", price=(col("price") * 100).round(2))
    running, restarting, expected = till_gate(tmp_path), till_gate(tmp_path), []
    for gate in running, restarting:
        gate.send(rows[:1020])
    for row in range(1020, 1060):
        restarting.state = replace(restarting.state, tracing=replace(restarting.state.tracing, carried=None))
        expected += restarting.send(rows[row : row + 1]).violations

    found = running.send(rows[1020:], step=1).violations

    assert any(one.subset for own in found for one in own)
    assert found == expected
