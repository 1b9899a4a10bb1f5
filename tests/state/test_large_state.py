"""State that is larger than the state topic takes, on a real broker."""

import random

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from gatekeeper.limits import MIN_STATE_RECORD_BYTES
from tests.support.judging import record
from tests.support.on_call import ask
from tests.support.stream import offsets, reasons
from tests.support.waiting import wait_until

NAMES = [f"f{number}" for number in range(60)]
WIDE = record("Wide", **dict.fromkeys(NAMES, "double"))
RULES = "unknown_fields: quarantine\nwindow: {size: 100}\ndrift: {mode: fixed}\nfields:\n"
RULES += "".join(f"  {name}: double\n" for name in NAMES)


def lower_limit(kafka, topic, size):
    entry = ConfigEntry("max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET)
    change, resource = ConfigResource("topic", topic, incremental_configs=[entry]), ConfigResource("topic", topic)
    kafka.admin.incremental_alter_configs([change])[change].result(30)
    wait_until(lambda: kafka.admin.describe_configs([resource])[resource].result(30)[entry.name].value == entry.value)


def test_a_gate_and_a_redrive_work_on_a_state_topic_that_takes_16_kib(stream):
    chance = random.Random(3)

    def rows(count, factor=1):
        return [
            {name: chance.uniform(100, 140) for name in NAMES} | {"f0": factor * (99.0 + n % 9)} for n in range(count)
        ]

    stream.create(RULES)
    gate = stream.start().wait_ready()
    # The gate has read the topic's settings by now, so it can only find the limit by being refused.
    lower_limit(stream.kafka, f"{stream.topic}.gatekeeper-state", MIN_STATE_RECORD_BYTES)
    stream.send(rows(200), WIDE)
    stream.await_verdicts(gate, 200)
    assert gate.logs("record_refused")
    assert gate.terminate() == 0
    stream.send(rows(100, 100), WIDE)
    long_name = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=1_200_000))
    stream.send([rows(1)[0]], record("Wide", **dict.fromkeys(NAMES, "double"), **{long_name: "null"}))

    gate = stream.run()

    assert not gate.logs("record_refused")
    assert offsets(stream.quarantined()) == list(range(200, 301))
    assert set(reasons(stream.quarantined())[:100]) == {"drift"}
    assert max(map(len, gate.output.splitlines())) < 8000
    fixes = [
        word for name in NAMES for word in ("--fix", f"{name} = {name} + 0 * length('{chance.randbytes(400).hex()}')")
    ]
    assert ask(stream, "quarantine redrive", "--offsets", "200..299", "--force", "--apply", *fixes)["released"] == 100
    assert ask(stream, "quarantine summary", exit_code=1)["waiting"] == 1
