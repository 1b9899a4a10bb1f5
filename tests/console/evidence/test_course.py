"""The chart of a field over time puts each record, edge and range where it belongs."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.console.evidence.course import HEIGHT, WIDTH, course
from gatekeeper.console.evidence.extent import stretches, with_margins
from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.subset import SubsetSource
from gatekeeper.judge.subsets import Divider
from tests.console.evidence.drawing import FIRST, LAST, points, row, sample
from tests.support.judging import write_contract

POD = Divider(SubsetSource.HEADER, "x-host").subset(b"pod-3", shown=True)
OFFSETS = range(1200)


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    text = "fields: {fare: {type: double, min: 0, max: 500}, city: string, at: timestamp}"
    return {each.name: each for each in load_contract(write_contract(tmp_path_factory.mktemp("c"), text)).fields}


def usual(offset):
    return 100.0 + offset * 37 % 100


def changed(change, **more):
    return [row(n, change(usual(n)) if FIRST <= n <= LAST else usual(n), **more) for n in OFFSETS]


def test_held_records_lie_between_the_edges_and_above_the_contracts_range(fields):
    chart = course(fields["fare"], Reason.DRIFT, sample(changed(lambda value: value * 1.8 + 400)))

    [panel], (first, end) = chart.panels, (edge.x * WIDTH / 100 for edge in chart.edges)
    top, bottom = panel.allowed[0] * HEIGHT / 100, sum(panel.allowed) * HEIGHT / 100
    assert [(edge.label, edge.where) for edge in chart.edges] == [("First held", "00:06:40"), ("End", "00:13:19")]
    assert {first - 1 <= x <= end + 1 and y < top for x, y in points(panel, "bad")} == {True}
    assert {not first + 1 < x < end - 1 and top < y < bottom for x, y in points(panel, "good")} == {True}
    assert (panel.facts, chart.range_text) == ("sample median 150 before, 670 during, 150 after", "0 to 500")
    assert "logarithmic" not in chart.caption


def test_records_that_something_else_held_later_do_not_look_like_the_episode_coming_back(fields):
    rows = [each | {"verdict": "bad"} if each["offset"] >= 1100 else each for each in changed(lambda value: 2 * value)]

    chart = course(fields["fare"], Reason.DRIFT, sample(rows))

    [panel], end = chart.panels, chart.edges[-1].x * WIDTH / 100
    assert max(x for x, _ in points(panel, "bad")) <= end + 1 < min(x for x, _ in points(panel, "apart"))


@pytest.mark.parametrize("factor", [100, 0.01, -100, 10**6])
def test_a_change_of_magnitude_leaves_both_the_old_and_the_new_values_some_height(fields, factor):
    chart = course(fields["fare"], Reason.DRIFT, sample(changed(lambda value: value * factor)))

    good, bad = ([y for _, y in points(chart.panels[0], each)] for each in ("good", "bad"))
    assert "logarithmic" in chart.caption
    assert min(max(good) - min(good), max(bad) - min(bad)) >= 4
    assert max(bad) < min(good) if factor > 1 else min(bad) > max(good)


def test_one_stray_value_does_not_flatten_the_others(fields):
    rows = changed(lambda value: value + 50)
    rows[3]["number"] = 1e12

    heights = [y for _, y in points(course(fields["fare"], Reason.DRIFT, sample(rows)).panels[0], "good")]

    assert sorted(heights)[-1] - sorted(heights)[1] > HEIGHT / 4


def test_a_subset_and_the_rest_get_a_panel_each_on_one_scale(fields):
    is_faulty = range(FIRST, LAST + 1, 4).__contains__
    rows = [row(n, usual(n) * 100 ** is_faulty(n), held=is_faulty(n), member=n % 4 == 0) for n in OFFSETS]

    own, rest = course(fields["fare"], Reason.DRIFT, sample(rows, subset=POD), POD.label).panels

    assert (own.lane, own.facts) == ("x-host=pod-3", "sample median 148 before, 14,800 during, 148 after")
    assert (rest.lane, rest.facts) == ("The rest", "sample median 150 before, 150 during, 150 after")
    assert (own.levels, points(rest, "bad")) == (rest.levels, [])


@pytest.mark.parametrize(
    "stamp",
    [lambda n: 5, lambda n: n // 100, lambda n: n // 400 * 60_000, lambda n: n * 7919 % 1200 * 1000, lambda n: None],
    ids=["at once", "a burst", "three bursts", "out of order", "no timestamps"],
)
def test_records_that_their_times_do_not_spread_go_by_offset(fields, stamp):
    rows = [each | {"time_ms": stamp(each["offset"])} for each in changed(lambda value: value * 2)]

    chart = course(fields["fare"], Reason.DRIFT, sample(rows, onset=350))

    assert [(edge.label, edge.where, round(edge.x)) for edge in chart.edges] == [
        ("Onset", "offset 350", 30),
        ("First held", "offset 400", 34),
        ("End", "offset 799", 66),
    ]
    assert [tick.label for tick in chart.ticks] == ["200", "400", "600", "800", "1000"]


def test_by_offset_the_rest_may_come_from_another_partition(fields):
    rows = changed(lambda value: value * 100, step_ms=0, member=True)
    rows += [row(n + 70_000, usual(n), held=False, step_ms=0, partition=1) for n in OFFSETS]

    chart = course(fields["fare"], Reason.DRIFT, sample(rows, subset=POD), POD.label)

    across = [x for x, _ in points(chart.panels[1], "good")]
    assert min(across) < 0.05 * WIDTH < 0.95 * WIDTH < max(across)
    assert "The rest is from partition 1" in chart.caption


def test_an_open_episode_has_no_end_and_nothing_after(fields):
    chart = course(fields["fare"], Reason.DRIFT, sample(changed(float), is_open=True, has_last=False))

    assert ([edge.label for edge in chart.edges], chart.panels[0].facts) == (
        ["First held"],
        "sample median 150 before, 150 during",
    )


@pytest.mark.parametrize(("reason", "panels"), [(Reason.NULL_SHARE, ["null"]), (Reason.DRIFT, [None, "null"])])
def test_nulls_are_drawn_as_a_share(fields, reason, panels):
    rows = [row(n, None if FIRST <= n <= LAST and n % 4 == 0 else usual(n)) for n in OFFSETS]

    chart = course(fields["fare"], reason, sample(rows))

    shares = chart.panels[-1]
    assert [panel.category for panel in chart.panels] == panels
    assert (shares.facts, shares.levels[0].label) == ("0% before, 25% during, 0% after", "50%")
    assert {30 < bar.x < 67 for bar in shares.bars if bar.kind == "bad"} == {True}
    assert 45 < sorted(bar.height for bar in shares.bars if bar.kind == "bad")[4] < 55


@pytest.mark.parametrize(
    ("new", "drawn"),
    [
        (lambda n, old: "'Nongpoh'" if n % 30 == 0 else old, ["'Nongpoh'"]),
        (lambda n, old: "'TURA'" if old == "'Tura'" else old, ["'TURA'", "'Tura'"]),
        (lambda n, old: f"'x{n}'", ["breaks the field's rules"]),
    ],
    ids=["a rare new code", "a renamed code", "each value different"],
)
def test_text_is_drawn_as_the_shares_that_changed(fields, new, drawn):
    olds = [("'Tura'", "'Jowai'", "'Shillong'")[n % 3] if n % 7 else "'Jowai'" for n in OFFSETS]
    texts = [new(n, old) if FIRST <= n <= LAST else old for n, old in enumerate(olds)]
    rows = [row(n, None, text, breaks=text != olds[n]) for n, text in enumerate(texts)]

    assert [panel.category for panel in course(fields["city"], Reason.DRIFT, sample(rows)).panels] == drawn


def test_a_timestamp_is_drawn_by_how_far_it_is_from_its_records(fields):
    rows = [each | {"number": each["time_ms"] + 19_800_000.0 * (each["verdict"] == "bad")} for each in changed(float)]

    chart = course(fields["at"], Reason.DRIFT, sample(rows))

    assert chart.panels[0].facts == "sample median 0 before, 5.5 during, 0 after"
    assert "hours ahead of its record's timestamp" in chart.caption


def test_without_a_record_from_the_episode_nothing_is_drawn(fields):
    assert course(fields["fare"], Reason.DRIFT, sample(changed(float)[LAST + 1 :])) is None


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.none() | st.floats(-1e300, 1e300), st.integers(0, 2**61), st.booleans()), min_size=1),
    st.integers(0, 2**62),
    st.sampled_from(["fare", "at"]),
    st.booleans(),
)
def test_any_values_at_any_times_stay_inside_the_chart(fields, cells, start, name, in_order):
    times_ms = sorted(each[1] for each in cells) if in_order else [each[1] for each in cells]
    rows = [row(start + n, value, held=held, time_ms=times_ms[n]) for n, (value, _, held) in enumerate(cells)]

    chart = course(fields[name], Reason.DRIFT, sample(rows, first=start + len(rows) // 2, last=start + len(rows)))

    assert chart.panels
    assert all(0 <= each.x <= 100 for each in (*chart.edges, *chart.ticks))
    for panel in chart.panels:
        assert all(0 <= x <= WIDTH and 0 <= y <= HEIGHT for each in ("good", "bad") for x, y in points(panel, each))
        assert all(0 <= bar.x < bar.x + bar.width <= 100 and bar.y + bar.height <= 100.02 for bar in panel.bars)
        assert all(lower.x - upper.x >= 10 for upper, lower in pairwise(panel.levels))


@given(st.integers(0, 10**12), st.integers(0, 10**10), st.lists(st.floats(0, 1), max_size=3))
def test_stretches_are_few_and_apart_and_reach_both_ends_and_every_edge(start, length, shares):
    span = range(start, start + length)
    edges = [span[int(share * (length - 1))] for share in shares if span]

    found = stretches(span, 36, 60, edges)

    assert sum(map(len, found)) <= min(length, 39 * 60)
    assert all(earlier.stop <= later.start for earlier, later in pairwise(found))
    assert all(any(each in stretch for stretch in found) for each in (*span[:1], *span[-1:], *edges))


def test_the_chart_of_an_open_episode_reaches_the_newest_record():
    core, stored = range(50_000, 60_000), range(47_000, 200_000)

    assert with_margins(core, stored, 100, to_the_end=False) == range(47_000, 65_000)
    assert with_margins(core, stored, 100, to_the_end=True) == stored
