"""Times `quarantine summary`, and the other readers, on a quarantine that a real gate filled on a real broker.

Run it with `make bench-summary`. It exits 1 where a summary takes more than MAX_SECONDS or MAX_MB.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Producer

from gatekeeper.demo.registry import LoopbackRegistry
from tests.servers.kafka import KafkaServer
from tests.support.topics import encode_avro

MAX_SECONDS, MAX_MB = 15, 300
TOPIC, PARTITIONS, POOL = "weather", 4, 2000
CONTRACT = f"""
name: weather
version: 1.0.0
owner: {{team: stations}}
topic: {TOPIC}
fields:
  station:   {{type: string, pattern: '^st-[0-9]+$'}}
  temp:      {{type: double, unit: celsius, min: -20, max: 50}}
  feel_temp: {{type: double, unit: celsius, min: -25, max: 55}}
  humidity:  {{type: double, unit: fraction, min: 0, max: 1}}
  windspeed: {{type: double, min: 0, max: 70}}
"""


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str


def pools(registry_url: str) -> list[list[bytes]]:
    """Values that the contract stops, each pool for another cause: Fahrenheit, percent, a rename, and JSON."""
    chance = random.Random(0)
    good = [
        {
            "station": f"st-{chance.randrange(500)}",
            "temp": (temp := chance.uniform(12, 35)),
            "feel_temp": temp + chance.uniform(0, 4),
            "humidity": chance.uniform(0.2, 1),
            "windspeed": chance.uniform(0, 40),
        }
        for _ in range(POOL)
    ]
    changed = (
        [row | {name: row[name] * 1.8 + 32 for name in ("temp", "feel_temp")} for row in good],
        [row | {"humidity": row["humidity"] * 100} for row in good],
        [{name.replace("windspeed", "wind_speed"): value for name, value in row.items()} for row in good],
    )
    encoded = []
    for rows in changed:
        fields = [{"name": name, "type": "string" if name == "station" else "double"} for name in rows[0]]
        schema = {"type": "record", "name": "Reading", "fields": fields}
        encoded.append([raw.value for raw in encode_avro(registry_url, TOPIC, schema, rows)])
    return [*encoded, [json.dumps(row).encode() for row in good]]


def fill(bootstrap: str, registry_url: str, records: int) -> None:
    fahrenheit, percent, renamed, unframed = pools(registry_url)
    producer = Producer({"bootstrap.servers": bootstrap, "linger.ms": 50})
    start_ms = round(time.time() * 1000) - 10 * records
    for number in range(records):
        pool = fahrenheit if number < 0.6 * records else percent if number < 0.8 * records else renamed
        value = (unframed if number % 101 == 0 else pool)[number % POOL]
        key = b"st-%d" % (number % 500)
        producer.produce(TOPIC, value, key, number % PARTITIONS, timestamp=start_ms + 10 * number)
        if number % 20_000 == 0:
            producer.flush()
    producer.flush()


def gatekeeper(*words: object) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "gatekeeper", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def measured(*words: object) -> Cost:
    """Of the whole process, start-up and librdkafka's threads included."""
    start = time.monotonic()
    with gatekeeper(*words) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1) or "Traceback" in output:
        sys.exit(output)
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Cost(time.monotonic() - start, usage.ru_utime + usage.ru_stime, peak_mb, output)


@contextmanager
def servers() -> Iterator[tuple[KafkaServer, LoopbackRegistry, Path]]:
    """With a temporary folder. Every command that is started finds them in its environment."""
    with KafkaServer() as kafka, LoopbackRegistry() as registry, tempfile.TemporaryDirectory() as folder:
        os.environ |= {"GATEKEEPER_BOOTSTRAP_SERVERS": kafka.bootstrap, "GATEKEEPER_SCHEMA_REGISTRY": registry.url}
        yield kafka, registry, Path(folder)


def quarantine(kafka: KafkaServer, registry: LoopbackRegistry, folder: Path, records: int) -> Path:
    """Has a gate stop so many records, and gives its contract."""
    contract = folder / "weather.yaml"
    contract.write_text(CONTRACT)
    kafka.create_topic(TOPIC, PARTITIONS)
    print(f"Quarantining {records:,} records on {PARTITIONS} partitions.", flush=True)
    fill(kafka.bootstrap, registry.url, records)
    measured("run", contract, "--until-end", "--listen", "127.0.0.1:0")
    return contract


def shown(label: str, cost: Cost) -> Cost:
    print(f"{label:<28} {cost.wall_s:8.1f} {cost.cpu_s:8.1f} {cost.peak_mb:8.0f}", flush=True)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--exports", action="store_true", help="time the exports too, which takes minutes")
    options = parser.parse_args()
    with servers() as (kafka, registry, folder):
        contract = quarantine(kafka, registry, folder, options.records)
        print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n{'':<28} {'wall s':>8} {'CPU s':>8} {'MB':>8}")
        summary = ("quarantine", "summary", contract, "--format", "json")
        costs = [shown("summary", measured(*summary))]
        found = json.loads(costs[0].output)
        assert found["records"] == options.records, found["records"]
        largest = max(found["incidents"], key=lambda incident: incident["records"])["id"]
        measured("quarantine", "dismiss", contract, "--incident", largest, "--note", "benchmark", "--apply")
        costs.append(shown("summary, 60% dismissed", measured(*summary)))
        shown("list", measured("quarantine", "list", contract))
        shown("report", measured("quarantine", "report", contract, "-o", Path(folder, "report.html")))
        for ending in ("jsonl", "csv", "parquet") if options.exports else ():
            shown(f"export, {ending}", measured("quarantine", "export", contract, "-o", Path(folder, f"x.{ending}")))
    if any(cost.wall_s >= MAX_SECONDS or cost.peak_mb >= MAX_MB for cost in costs):
        sys.exit(f"A summary must take under {MAX_SECONDS} s and {MAX_MB} MB.")


if __name__ == "__main__":
    main()
