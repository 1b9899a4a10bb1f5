"""Looking at the workers of a `gatekeeper run --workers` from outside, as an operator could."""

import json
import math
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.stream import readings

QUICK = ("-X", "session.timeout.ms=3000", "-X", "transaction.timeout.ms=4000")


def pids(gate):
    """Of the latest process of each worker."""
    return {line["worker"]: line["pid"] for line in gate.logs("worker_started")}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def whole_log(gate):
    """Fails on a line that is not JSON."""
    return [json.loads(line) for line in gate.output.splitlines()]


def scrape(gate):
    """Each series as (name, its labels' values other than the contract), with NaN as None. No series may come twice."""
    status, text = gate.get("/metrics")
    assert status == 200, text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert len({(each.name, *each.labels.items()) for each in samples}) == len(samples)
    return {
        (each.name.removeprefix("kafka_gatekeeper_"), *(v for k, v in each.labels.items() if k != "contract")): (
            None if math.isnan(each.value) else each.value
        )
        for each in samples
    }


def members(stream, group=None):
    (asked,) = stream.kafka.admin.describe_consumer_groups([group or stream.group]).values()
    return asked.result(30).members


def await_sharing(gate, stream, shares, group=None):
    """Until the group's members have these numbers of partitions, and the command is ready with them all."""

    def are_shared():
        counts = sorted(len(each.assignment.topic_partitions) for each in members(stream, group))
        return counts == sorted(shares) and gate.get("/readyz")[0] == 200

    gate.wait_ready().wait_for(are_shared, 60, f"the workers to have {shares} partitions")


def send_to_each(stream, partitions, levels):
    for partition in range(partitions):
        stream.send(readings(levels), partition=partition)


def sources(messages):
    return sorted(dict(each.headers())["gatekeeper.source"].decode().split("/", 1)[1] for each in messages)
