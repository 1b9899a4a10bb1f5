"""Partitions share a batch to save time, and must not notice one another."""

import random

import pytest

from gatekeeper.clock import SYSTEM_CLOCK
from gatekeeper.kafka.headers import REASON
from gatekeeper.monitoring.metrics import ContractMetrics, Metrics, Status, latest_gauges
from tests.support.batches import Loop, fetched, message
from tests.support.judging import array, bench, record

CONTRACT = """
topic: t
window: {size: 6}
fields:
  id: {type: long, unique: {within: 20s}}
  fare: {type: double, min: 0, varies: true, drift: {mode: fixed}}
  tip: {type: long, min: 0, on_fail: default, default: 0}
  note: {type: string, nullable: true, max_null_share: 0.5}
  stops[]: {type: int, max: 9, on_fail: halt}
rules:
  - {name: small_tip, sql: tip < 8, on_fail: warn}
"""
RIDE = record(id="long", fare="double", tip="long", note=["null", "string"], stops=array("int"))
LENGTH = 72


def log_of(gate, rng):
    """Spells of good and bad records, with all the ways in which bytes can go wrong among them."""
    messages = []
    for offset in range(LENGTH):
        if offset % 9 == 0:
            spell = rng.choice(["good", "good", "good", "stuck", "negative", "blank"])
        ride = {
            "id": rng.randrange(40),
            "fare": {"stuck": 5.0, "negative": -rng.random()}.get(spell, 5 + rng.random()),
            "tip": rng.randrange(-1, 10),
            "note": None if spell == "blank" else "a note of some length",
            "stops": [rng.choices([1, 10], [40, 1])[0] for _ in range(rng.randrange(3))],
        }
        (good,), (unfit,) = gate.encode(RIDE, [ride]), gate.encode(record(id="long"), [ride])
        odd = [(None, None), (b"junk", None), (unfit, None), (good[5:], [("__value_schema_id", good[:5])])]
        value, headers = rng.choice(odd) if rng.random() < 0.15 else (good, None)
        messages.append(message(offset, value, rng.choice([None, b"a", b"b"]), headers))
    return messages


@pytest.mark.slow
@pytest.mark.parametrize("breaker", [None, 8])
def test_several_partitions_in_one_batch_give_what_each_gives_alone(tmp_path, breaker):
    gate, rng = bench(tmp_path, CONTRACT), random.Random(1)
    loop, logs = Loop(gate, breaker), [log_of(gate, rng) for _ in range(3)]
    together, alone = ([loop.partition(number) for number in range(3)] for _ in range(2))
    reasons = set()

    while any(each.checkpoint.next_offset < LENGTH for each in together):
        for log, *twins in zip(logs, together, alone, strict=True):
            count = rng.choice([0, 1, 5, 20])
            for each in twins:
                if each.halted:
                    each.resumed_offset = each.checkpoint.halt.offset
                each.receive(fetched(log[each.fetch_offset :][:count]), now=0)
        written = loop.commit(together)

        assert written == [loop.commit([each])[0] for each in alone]
        reasons |= {dict(output.headers).get(REASON) for outputs, _ in written for output in outputs}

    assert reasons >= {None, b"not_framed", b"missing_field", b"out_of_range", b"duplicate", b"null_share", b"stuck"}
    assert any(each.resumed_offset for each in together)


def test_a_field_has_gauges_if_any_partition_of_the_batch_had_it(tmp_path):
    fields = "{a: {type: long, optional: true, drift: fixed}, b: {type: long, optional: true, drift: fixed}}"
    gate = bench(tmp_path, f"topic: t\nwindow: {{size: 4}}\nfields: {fields}")
    columns = [gate.decode(gate.encode(record(**{name: "long"}), [{name: 1}] * 4)).placed(range(4)) for name in "ab"]
    metrics = ContractMetrics(Metrics(), Status(gate.contract, shadow=False), SYSTEM_CLOCK)

    verdicts = [gate.judge.judge(each, gate.judge.first_state())[0] for each in columns]
    metrics.judged(
        gate.contract, columns[0].followed_by(columns[1]).frame, verdicts, latest_gauges(gate.contract, verdicts)
    )

    assert metrics.field_gauges == {("null_share", "a"): 0, ("null_share", "b"): 0}


def test_a_halt_names_no_incident_since_none_has_opened(tmp_path):
    gate = bench(tmp_path, "fields: {a: {type: long, on_fail: halt}}")

    halt = gate.run(record(b="long"), [{"b": 1}]).halt

    assert (halt.violation.reason, halt.violation.incident) == ("missing_field", None)
