"""The obvious script: fastavro, a pandas frame and a pandera schema. Its second argument is the batch size."""

import sys
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pandera.pandas as pa
from confluent_kafka import Message

from benchmarks.loop.job import Job
from benchmarks.loop.peers.batches import forward
from benchmarks.loop.peers.decoding import decoder


def column(path: str, rules: Mapping[str, Any]) -> pa.Column:
    """It has no type to check, since the Avro schema has settled that."""
    checks = []
    if "min" in rules:
        checks.append(pa.Check.in_range(rules["min"], rules["max"]) if "max" in rules else pa.Check.ge(rules["min"]))
    if "values" in rules:
        checks.append(pa.Check.isin(rules["values"]))
    if "pattern" in rules:
        checks.append(pa.Check.str_matches(rules["pattern"]))
    if most := rules.get("max_length"):
        checks.append(pa.Check.le(most) if path.endswith("[]") else pa.Check.str_length(max_value=most))
    return pa.Column(checks=checks, nullable=rules.get("nullable", False))


def flatten_rides(frame: pd.DataFrame) -> None:
    """A list or a map is stood for by the length of its longest text."""
    frame["tax"] = frame["tax"].astype(float)
    frame["pickup.lat"] = [place["lat"] for place in frame["pickup"]]
    frame["pickup.lon"] = [place["lon"] for place in frame["pickup"]]
    frame["tags[]"] = [max(map(len, tags), default=0) for tags in frame["tags"]]
    frame["extras[]"] = [max(map(len, extras.values()), default=0) for extras in frame["extras"]]


def main() -> None:
    job = Job.given()
    decode = decoder(job.registry_url)
    columns = {path: column(path, rules) for path, rules in job.fields.items()}
    schema = pa.DataFrameSchema({path: each for path, each in columns.items() if each.checks})

    def bad_rows(messages: list[Message]) -> set[int]:
        frame = pd.DataFrame([decode(message.value()) for message in messages])
        if job.shape == "rich":
            flatten_rides(frame)
        try:
            schema.validate(frame, lazy=True, inplace=True)
        except pa.errors.SchemaErrors as errors:
            return set(errors.failure_cases["index"])
        return set()

    forward(job, int(sys.argv[2]), bad_rows)


if __name__ == "__main__":
    main()
