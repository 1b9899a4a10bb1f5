"""Times the pages of a real console: over one large quarantine, and over many contracts.

Run it with `make bench-console`; it needs Linux. It exits 1 where a page, a search or the memory is over its limit.
"""

import argparse
import json
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka.admin import NewTopic

from benchmarks.loop.process import Process
from benchmarks.summary import CONTRACT, TOPIC, measured, quarantine, servers
from tests.servers.kafka import KafkaServer
from tests.support.child import Child, free_port
from tests.support.forms import FormUser
from tests.support.topics import send
from tests.support.waiting import wait_until
from tests.support.web import answers_ok, get

MAX_PAGE_S, MAX_SEARCH_S, MAX_MB = 1, 2, 400
_TRIES, _PAUSE_S, _SETTLE_S, _IDLE_S = 5, 2.5, 20, 30
_GATES_AT_ONCE = 50


class MeasuredConsole:
    def __init__(self, child: Child, port: int) -> None:
        self.process, self.port = Process(child, [], time.monotonic()), port
        self.over: list[str] = []

    def await_page(self, label: str, path: str, text: str, times: int = 1) -> None:
        """Until the page has this text so many times."""

        def is_ready() -> bool:
            time.sleep(0.5)
            page = get(self.port, path, 60)[1] if answers_ok(self.port, "/-/healthy") else ""
            return page.count(text) >= times

        before, began = self.process.usage(), time.monotonic()
        wait_until(is_ready, 600, label)
        self._print(label, time.monotonic() - began, self.process.usage().cpu_s - before.cpu_s)

    def time_page(self, label: str, path: str, most_s: float = MAX_PAGE_S) -> None:
        """The slowest of several, each after a pause in which what the console has counted grows old."""
        costs = []
        for _ in range(_TRIES):
            time.sleep(_PAUSE_S)
            before = self.process.usage()
            status, _ = get(self.port, path, 60)
            after = self.process.usage()
            assert status == 200, f"{path} answered {status}, and the log ends:\n{self.process.child.output[-3000:]}"
            costs.append((after.wall_s - before.wall_s, after.cpu_s - before.cpu_s))
        self._print(label, *max(costs))
        self.over += [label] * (max(costs)[0] >= most_s)

    def time_plan(self, label: str, incident_path: str) -> None:
        """A repair holds its episode in memory, as the command does, so this comes last and has no limit."""
        user = FormUser(f"http://127.0.0.1:{self.port}")
        user.get(re.findall(r"http\S+token=\S+", self.process.child.output)[-1])
        before = self.process.usage()
        plan = user.send(incident_path, 'name="kind" value="repair"')
        wait_until(lambda: time.sleep(0.5) or 'id="digest"' in user.get(plan).text, 900, label)
        after = self.process.usage()
        self._print(label, after.wall_s - before.wall_s, after.cpu_s - before.cpu_s)

    def time_idling(self) -> None:
        time.sleep(_SETTLE_S)
        before = self.process.usage()
        time.sleep(_IDLE_S)
        print(f"Idle, it takes {self.process.usage().cpu_share_since(before):.1%} of a core.")
        self.over += ["memory"] * (self.process.usage().peak_mb >= MAX_MB)

    def _print(self, label: str, wall_s: float, cpu_s: float) -> None:
        print(f"{label:<36} {wall_s:8.2f} {cpu_s:8.2f} {self.process.usage().peak_mb:8.0f}", flush=True)


@contextmanager
def console(contracts: Path, over: list[str]) -> Iterator[MeasuredConsole]:
    """Adds to `over` whatever was over its limit."""
    print(
        f"\n{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n{'':<36} {'wall s':>8} {'CPU s':>8} {'peak MB':>8}"
    )
    port = free_port()
    command = [sys.executable, "-m", "gatekeeper", "console", contracts, "--listen", f"127.0.0.1:{port}"]
    command += ["--actions"]
    child = Child("the console", command, contracts.with_suffix(".log"))
    try:
        yield (running := MeasuredConsole(child, port))
        over += running.over
    finally:
        child.terminate()


def large_quarantine(contract: Path, records: int, over: list[str]) -> None:
    summary = json.loads(measured("quarantine", "summary", contract, "--format", "json").output)
    largest = max(summary["incidents"], key=lambda incident: incident["records"])
    with console(contract, over) as running:
        running.await_page("first count", f"/{TOPIC}", f"{records:,}")
        running.time_page("first page", "/")
        running.time_page("contract", f"/{TOPIC}")
        running.time_page("incident", f"/{TOPIC}/{largest['id']}")
        running.time_page("records", f"/{TOPIC}/records")
        running.time_page("records, far down", f"/{TOPIC}/records?page={records // 200}")
        running.time_page("search by key", f"/{TOPIC}/records?key=st-7", MAX_SEARCH_S)
        running.time_page("search by a key that none has", f"/{TOPIC}/records?key=none", MAX_SEARCH_S)
        measured("quarantine", "dismiss", contract, "--incident", largest["id"], "--note", "benchmark", "--apply")
        running.await_page("a dismissal shows", f"/{TOPIC}", f"{records - largest['records']:,}")
        running.time_page("waiting records", f"/{TOPIC}/records?waiting=1")
        running.time_idling()
        other = next(each for each in summary["incidents"] if each["field"] == "humidity")
        running.time_plan(f"plan a repair of {other['records']:,}", f"/{TOPIC}/{other['id']}")


def many_contracts(kafka: KafkaServer, folder: Path, count: int, over: list[str]) -> None:
    """Each has had a gate, which stopped a few records."""
    print(f"Running a gate for each of {count} contracts.", flush=True)
    names = [f"topic-{number}" for number in range(count)]
    for created in kafka.admin.create_topics([NewTopic(name, 3, 1) for name in names]).values():
        created.result()
    folder.mkdir()
    for name in names:
        (folder / f"{name}.yaml").write_text(re.sub(f"^(name|topic): {TOPIC}", rf"\1: {name}", CONTRACT, flags=re.M))
        send(kafka.bootstrap, name, [b"not Avro"] * 17)
    for start in range(0, count, _GATES_AT_ONCE):
        files = [folder / f"{name}.yaml" for name in names[start : start + _GATES_AT_ONCE]]
        measured("run", *files, "--until-end", "--listen", "127.0.0.1:0")
    with console(folder, over) as running:
        running.await_page("first count", "/", ">17<", count)
        running.time_page("first page", "/")
        running.time_page("contract", f"/{names[-1]}")
        running.time_idling()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000, help="0 leaves the large quarantine out")
    parser.add_argument("--contracts", type=int, default=200, help="0 leaves the many contracts out")
    options = parser.parse_args()
    over: list[str] = []
    with servers() as (kafka, registry, folder):
        if options.records:
            large_quarantine(quarantine(kafka, registry, folder, options.records), options.records, over)
        if options.contracts:
            many_contracts(kafka, folder / "many", options.contracts, over)
    if over:
        limits = f"{MAX_PAGE_S} s for a page, {MAX_SEARCH_S} s for a search and {MAX_MB} MB"
        sys.exit(f"Over the limits of {limits}: {', '.join(over)}.")


if __name__ == "__main__":
    main()
