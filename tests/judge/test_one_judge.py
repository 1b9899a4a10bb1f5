"""A backlog gets the same verdicts however it is cut into calls, and wherever the gate restarts."""

from copy import deepcopy
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.columns.columns import OFFSET
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.records.uniqueness import DUPLICATE
from tests.support.judging import array, bench, enum, examples, record

V1 = record(id="int", tag="string", x=["null", "int"], w=enum("W", "dry", "wet"), stops=array(["null", "int"]))
V2 = record(id="int", tag="string", x="int", w=enum("W", "dry", "wet", "hail"), stops=array("int"))
RENAMED = record(id="int", tag="string", y="int")


def random_contract(rng):
    def action(*more):
        return rng.choice(["quarantine", "quarantine", "quarantine", "warn", "halt", *more])

    return f"""
        reader_schemas: v1.avsc
        tombstones: {rng.choice(["forward", "quarantine"])}
        window: {{size: {rng.choice([1, 3, 4, 6])}}}
        fields:
          id: {{type: int, unique: {{within: {rng.choice(["3", "12", "4s"])}}}, on_fail: {action()}}}
          tag: {{type: string, varies: true, on_fail: {action()}}}
          x: {{type: int, min: 0, nullable: true, max_null_share: 0.4, on_fail: {action("default, default: 0")}}}
          w: {{type: string, on_fail: {rng.choice(["quarantine", "default, default: wet"])}}}
          stops[]: {{type: int, nullable: true, max_null_share: 0.6, varies: {rng.choice(["true", "false"])}}}
        rules:
          - {{name: pair, unique: [tag, x], within: {rng.choice(["2", "2s"])}, on_fail: {action()}}}
          - {{name: sum, sql: "id + x <> 9", on_fail: {action()}}}
        """


def random_backlog(rng, gate):
    """Stretches of good and bad weather, so that incidents open, hold and close."""
    values, keys, times_ms = [], [], []
    for number in range(rng.randint(10, 36)):
        if number % 6 == 0:
            trouble, tags = rng.choice([0, 0.3, 0.9]), rng.choice(["a", "abcdef", "abcdef"])
        bad = rng.random() < trouble
        row = {"id": rng.randint(0, 14), "tag": rng.choice(tags), "x": -1 if bad else rng.randint(0, 5), "y": 0}
        schema = rng.choice([V1] * 6 + [V2] * 3 + [RENAMED])
        row |= {"w": rng.choice(["dry", "hail"]), "stops": [1]} if schema is V2 else {"w": "dry"}
        if schema is V1:
            row |= {"stops": rng.choices([None, 1, 2, 3], k=rng.randint(0, 2))} | rng.choice([{}] * 5 + [{"x": None}])
        values.append(rng.choice([*gate.encode(schema, [row]) * 14, None, b"{}"]))
        keys.append(b"broken" if bad else rng.choice([b"broken", b"fine", None]))
        times_ms.append(rng.choice([number * 700 + rng.randint(0, 3000)] * 15 + [0, 2**60]))
    return gate.decode(values).placed([3 * number + 5 for number in range(len(values))], times_ms, keys)


def restarted(contract, state, backlog):
    """A new judge, and the state as it comes back from storage."""
    judge = Judge(contract)
    if state.tail is None or state.tail.rows.is_empty():
        return judge, replace(state, tail=None)
    again = backlog.slice(state.seen - state.tail.rows.height, state.seen)
    duplicates = state.tail.rows.filter(pl.col(DUPLICATE))[OFFSET].to_list()
    return judge, judge.with_tail(replace(state, tail=None), again, duplicates)


def contents(state):
    """A copy of all that the state holds, which can be compared."""
    claims = {name: frame.rows() for name, frame in state.claims.items()}
    return claims, state.tail.rows.rows(), deepcopy(replace(state, claims={}, tail=None))


def history(gate, backlog, cuts, restart=False):
    """All that judging the backlog gives, with each halt resumed."""
    judge, state = gate.judge, gate.judge.first_state()
    violations, changes, halts = [], [], []
    for end in [*cuts, len(backlog)]:
        while state.seen < end:
            if restart:
                judge, state = restarted(gate.contract, state, backlog)
            resumed = halts[-1].offset if halts else None
            verdicts, state = judge.judge(backlog.slice(state.seen, end), state, resumed)
            assert set(verdicts.violations) <= set(range(verdicts.count))
            assert all(verdicts.violations.values())
            violations += [list(verdicts.violations.get(row, ())) for row in range(verdicts.count)]
            changes += verdicts.changes
            assert verdicts.halt is None or verdicts.halt.offset != resumed
            halts += [verdicts.halt] if verdicts.halt else []
    assert len(violations) == len(backlog)
    return violations, changes, halts, contents(state)


@pytest.mark.slow
@examples(60)
@given(rng=st.randoms(use_true_random=True))
def test_cutting_a_backlog_at_window_ends_changes_nothing(tmp_path, rng):
    gate = bench(tmp_path, random_contract(rng), v1=V1)
    backlog, size = random_backlog(rng, gate), gate.contract.window.size
    cuts = [end for end in range(size, len(backlog), size) if rng.random() < 0.6]

    assert history(gate, backlog, cuts) == history(gate, backlog, [])


@pytest.mark.slow
@examples(30)
@given(rng=st.randoms(use_true_random=True))
def test_a_restart_before_every_call_changes_nothing_even_inside_a_window(tmp_path, rng):
    gate = bench(tmp_path, random_contract(rng), v1=V1)
    backlog = random_backlog(rng, gate)
    cuts = [end for end in range(len(backlog)) if rng.random() < 0.25]

    assert history(gate, backlog, cuts, restart=True) == history(gate, backlog, cuts)


@pytest.mark.slow
@examples(15)
@given(rng=st.randoms(use_true_random=True))
def test_judging_leaves_the_state_that_it_was_given_intact(tmp_path, rng):
    gate = bench(tmp_path, random_contract(rng).replace("halt", "warn"), v1=V1)
    backlog = random_backlog(rng, gate)
    _, state = gate.judge.judge(backlog.slice(0, 7), gate.state)
    before = contents(state)

    _, after = gate.judge.judge(backlog.slice(7, len(backlog)), state)

    assert contents(state) == before != contents(after)
