"""`gatekeeper demo produce`, against the real broker."""

import subprocess
import sys
from datetime import timedelta
from itertools import islice, pairwise

import pytest

from gatekeeper.demo.hours import generated_hours, hours_without_end
from tests.support.topics import read_all, read_avro

PRODUCE = [sys.executable, "-m", "gatekeeper", "demo", "produce"]


@pytest.fixture
def produce(kafka, registry, topic):
    def run(*flags):
        where = ["--bootstrap-servers", kafka.bootstrap, "--schema-registry", registry.url, "--topic", topic]
        return subprocess.run([*PRODUCE, *where, *flags], capture_output=True, text=True, timeout=60)

    return run


def test_a_second_run_goes_on_from_the_first_at_its_own_rate_and_unit(produce, kafka, registry, topic):
    first = produce("--count", "30", "--rate", "10000")
    second = produce("--count", "21", "--rate", "40", "--unit", "fahrenheit")

    assert first.stdout == f"Sending 10,000 hours a second to {topic} in Celsius.\nSent 30 hours.\n", first.stderr
    assert second.stdout == f"Sending 40 hours a second to {topic} in Fahrenheit.\nSent 21 hours.\n", second.stderr
    truth, sent = list(islice(generated_hours(), 51)), read_avro(kafka.bootstrap, registry.url, topic)
    assert sent[:30] == truth[:30]
    assert sent[30:] == [hour | {"temp": pytest.approx(hour["temp"] * 1.8 + 32)} for hour in truth[30:]]
    stamps_ms = [message.timestamp()[1] for message in read_all(kafka.bootstrap, topic)]
    assert stamps_ms[50] - stamps_ms[30] > 250


def test_a_topic_that_refuses_its_records_stops_the_producer(produce, kafka, topic):
    kafka.create_topic(topic, config={"cleanup.policy": "compact"})

    done = produce("--count", "5000")

    assert done.returncode == 3
    assert done.stderr.startswith(f"Kafka did not take every record for {topic}: ")


def test_the_clock_goes_on_when_the_generated_years_begin_again():
    times = [hour["event_time"] for hour in islice(hours_without_end(17_518), 4)]

    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(hours=1)}
