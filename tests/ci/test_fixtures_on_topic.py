"""Fixtures sent to a topic get the verdicts of their labels from a running gate."""

import json

from tests.support.examples import run
from tests.support.stream import offsets, reasons

RULES = """
event_time: at
fields:
  id: {type: long, unique: {within: 10m}}
  level: {type: double, min: 0, max: 100}
  at: timestamp
guarantees: {late: {after: 1h}}
"""


def test_the_gate_agrees_with_every_label(stream, capsys, tmp_path):
    stream.create(RULES, partitions=2)
    send = ("fixtures", stream.contract, "--bootstrap-servers", stream.kafka.bootstrap, "--schema-registry")
    labels_path = tmp_path / "labels.jsonl"

    missing = run(capsys, *send, stream.registry.url, "--topic", f"{stream.topic}-typo")
    code, output = run(
        capsys, *send, stream.registry.url, "--topic", stream.topic, "--invalid", "--labels", labels_path
    )
    stream.run()

    assert missing == (2, f"the topic {stream.topic}-typo does not exist\n  hint: create it first\n")
    assert code == 0, output
    labels, stopped = [json.loads(line) for line in labels_path.read_text().splitlines()], stream.quarantined()
    assert offsets(stream.validated()) == [label["row"] for label in labels if label["verdict"] == "validated"]
    assert dict(zip(offsets(stopped), reasons(stopped), strict=True)) == {
        label["row"]: label["reasons"][0]["reason"] for label in labels if label["reasons"]
    }
    assert {"late", "duplicate", "null_value"} < set(reasons(stopped))
