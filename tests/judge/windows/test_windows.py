"""Window rules, and the incidents that they open, hold and close."""

import pytest

from gatekeeper.judge.layout import in_whole_windows
from tests.support.judging import array, bench, record

X = record(x=["null", "int"])
RANGED = "window: {size: 8}\nfields: {x: {type: int, min: 0}}"
VARIES = "window: {size: 4}\nfields: {x: {type: int, varies: true, nullable: true}}"


def rows(*numbers):
    return [{"x": number} for number in numbers]


def window(bad):
    """Eight records, of which the last is always in range."""
    return rows(*[-1] * bad, *[1] * (8 - bad))


def held(gate, *bad_counts):
    """For each window, whether its good records are quarantined."""
    outcome = gate.run(X, [row for bad in bad_counts for row in window(bad)])
    return [reason == "fail_share" for reason in outcome.reasons[7::8]]


@pytest.mark.parametrize(
    ("bad_counts", "expected"),
    [
        ([4, 5], [False, True]),
        ([5, 3, 2, 4], [True, True, False, False]),
        ([5, 4, 4, 4, 4], [True, True, True, False, False]),
        ([5, 4, 4, 5, 4, 4], [True] * 6),
    ],
    ids=["over-the-limit", "half-the-limit", "three-passes", "passes-in-a-row"],
)
def test_an_incident_holds_windows_until_one_is_clear_or_three_pass(tmp_path, bad_counts, expected):
    assert held(bench(tmp_path, RANGED), *bad_counts) == expected


def test_an_incident_is_reported_once_as_it_opens_and_once_as_it_closes(tmp_path):
    outcome = bench(tmp_path, RANGED).run(X, window(0) + window(6) + window(7) + window(0))

    assert [(change.opened, change.offset) for change in outcome.changes] == [(True, 8), (False, 24)]
    assert outcome.violations[15][0].incident == outcome.changes[0].incident.id
    assert [detail.partition("; likely cause")[0] for detail in outcome.details(15)] == [
        "x breaks its rules in 6 of 8 records, over the limit of 50%, so its meaning may have changed (since offset 8)"
    ]


@pytest.mark.parametrize(("change", "still_held"), [("min: 0, description: new", True), ("min: 0, max: 9", False)])
def test_an_incident_ends_when_its_own_rule_changes(tmp_path, change, still_held):
    before = bench(tmp_path, RANGED)
    held(before, 7)
    after = bench(tmp_path, RANGED.replace("min: 0", change))
    after.state = before.state

    assert held(after, 4) == [still_held]


def test_one_cause_has_one_id_on_every_partition(tmp_path):
    early, late = bench(tmp_path, RANGED), bench(tmp_path, RANGED)
    held(early, 7)
    held(late, 0, 5)

    assert early.state.incidents[0].id == late.state.incidents[0].id


def test_failures_of_different_fields_do_not_add_up(tmp_path):
    gate = bench(tmp_path, "window: {size: 4}\nfields: {x: {type: int, min: 0}, y: {type: int, min: 0}}")
    sent = [{"x": x, "y": y} for x, y in ((-1, 0), (-1, 0), (0, -1), (0, 0))]

    assert gate.run(record(x="int", y="int"), sent).reasons[-1] is None


def test_a_field_that_warns_opens_an_incident_that_stops_nothing(tmp_path):
    outcome = bench(tmp_path, RANGED.replace("min: 0", "min: 0, on_fail: warn")).run(X, window(7))

    assert outcome.quarantined == []
    assert [change.incident.action for change in outcome.changes] == ["warn"]


def test_only_record_rules_apply_until_a_window_has_been_seen(tmp_path):
    gate = bench(tmp_path, RANGED)

    assert gate.run(X, rows(*[-1] * 6, 1)).reasons[-1] is None
    assert gate.run(X, rows(1)).reasons == ["fail_share"]


def test_an_early_verdict_looks_back_over_the_last_records(tmp_path):
    gate = bench(tmp_path, VARIES)

    assert [gate.run(X, rows(x)).reasons[0] for x in (1, 2, 5, 5, 5, 5, 6)] == [None] * 5 + ["stuck", None]


def test_early_verdicts_move_no_window_boundary(tmp_path):
    gate = bench(tmp_path, VARIES)
    gate.run(X, rows(1, 2, 3, 4, 5))

    assert in_whole_windows(gate.state.seen, 2, gate.contract.window.size) == 0
    assert in_whole_windows(gate.state.seen, 8, gate.contract.window.size) == 7
    assert gate.run(X, rows(6, 7, 7, 7, 7, 7, 7, 7, 8, 7, 7)).reasons == [None] * 3 + ["stuck"] * 4 + [None] * 4


def test_early_verdicts_do_not_count_as_the_three_passes(tmp_path):
    gate = bench(tmp_path, RANGED)
    gate.run(X, rows(1, 1, 1, -1, -1, -1, -1, -1))

    reasons = [gate.run(X, rows(x)).reasons[0] for x in (1, 1, 1, 1, -1, -1, 1, -1)]

    assert [reasons[row] for row in (0, 1, 2, 3, 6)] == ["fail_share"] * 5


def test_failures_from_one_key_among_several_hold_only_that_key(tmp_path):
    gate = bench(tmp_path, RANGED)

    first = gate.run(X, window(5), keys=[b"broken"] * 6 + [b"fine", None])
    second = gate.run(X, window(2), keys=[b"broken"] * 3 + [b"fine"] * 5)

    assert first.reasons[5:] == ["fail_share", None, None]
    assert second.reasons[2:] == ["fail_share"] + [None] * 5


def test_failures_from_several_keys_hold_every_key(tmp_path):
    outcome = bench(tmp_path, RANGED).run(X, window(5), keys=[b"a", b"b"] * 3 + [b"c"] * 2)

    assert outcome.reasons[5:] == ["fail_share"] * 3


def test_failures_from_one_schema_id_among_several_hold_only_that_id(tmp_path):
    gate = bench(tmp_path, RANGED)

    outcome = gate.send(gate.encode(record(x="int"), rows(*[-1] * 5, 1)) + gate.encode(X, rows(1, 1)))

    assert outcome.reasons[5:] == ["fail_share", None, None]


@pytest.mark.parametrize("kind", ["tombstone", "garbage", "shape", "duplicate"])
def test_some_records_are_in_no_statistic(tmp_path, kind):
    gate = bench(tmp_path, "window: {size: 8}\nfields: {id: {type: int, unique: true}, x: {type: int, min: 0}}")
    schema = record(id="int", x="int")

    def values(first_id, numbers):
        return gate.encode(schema, [{"id": first_id + n, "x": x} for n, x in enumerate(numbers)])

    def filler(x):
        broken = {"shape": gate.encode(record(x="int"), rows(x))[0], "duplicate": values(0, [x])[0]}
        return [{"tombstone": None, "garbage": b"{}", **broken}[kind]] * 4

    not_made_worse = gate.send(values(0, [1, 1, 1, -1]) + filler(-1))
    not_watered_down = gate.send(values(10, [1, -1, -1, -1]) + filler(1))

    assert not_made_worse.reasons[0] is None
    assert not_watered_down.reasons[0] == "fail_share"


def test_a_tombstone_passes_through_a_held_window(tmp_path):
    gate = bench(tmp_path, RANGED)

    assert gate.send([*gate.encode(X, window(6)[:7]), None]).reasons[6:] == ["fail_share", None]


def test_too_many_nulls_and_sentinels_hold_their_window(tmp_path):
    text = "window: {size: 4}\nfields: {x: {type: int, nullable: true, sentinels: [-1], max_null_share: 25%}}"

    outcome = bench(tmp_path, text).run(X, rows(1, 1, 1, None, 1, 1, -1, None))

    assert outcome.reasons == [None] * 4 + ["null_share"] * 4


def test_nulls_are_neither_variety_nor_a_stuck_value(tmp_path):
    outcome = bench(tmp_path, VARIES).run(X, rows(None, None, None, None, 5, None, 5, 5))

    assert outcome.reasons == [None] * 4 + ["stuck"] * 4


@pytest.mark.parametrize("windows", [1, 3])
def test_window_rules_on_elements_count_elements(tmp_path, windows):
    gate = bench(tmp_path, "window: {size: 4}\nfields: {'x[]': {type: int, nullable: true, max_null_share: 0.5}}")
    sent = rows([], [], [], []) + rows([None, 1, 1], [], [], [None]) + rows([None] * 3, [], [1], [1])
    values = gate.encode(record(x=array(["null", "int"])), sent)

    outcomes = [gate.send(values[start : start + 4 * windows]) for start in range(0, 12, 4 * windows)]

    assert [reason for outcome in outcomes for reason in outcome.reasons][:9] == [None] * 8 + ["null_share"]


def test_a_writer_that_cannot_meet_the_contract_stops_only_its_own_records(tmp_path):
    gate = bench(tmp_path, "window: {size: 4}\nfields: {x: int}")
    good, bad = gate.encode(X, rows(1)), gate.encode(record(y="int"), [{"y": 1}])

    outcome = gate.send(bad * 3 + good + bad + good * 7)

    assert outcome.quarantined == [0, 1, 2, 4]
    assert [(change.opened, change.offset) for change in outcome.changes] == [(True, 0), (False, 11)]
    assert {outcome.violations[row][0].incident for row in outcome.quarantined} == {outcome.changes[0].incident.id}
