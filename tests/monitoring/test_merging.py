"""Several workers' metrics read as one gate's would."""

import math
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatekeeper.monitoring.merging import RunningTotals, merged
from gatekeeper.monitoring.processes import ProcessFamily
from gatekeeper.monitoring.readings import (
    MAX_NAMED_INCIDENTS,
    PREFIX,
    Buckets,
    ContractReadings,
    OpenIncident,
    Readings,
)

NAN = math.nan


def worker(values=(), *, partitions=(), contract="rides", **more):
    """A key of `values` is a metric's name and its labels, with spaces between."""
    values = {f"lag_records {each}": 0 for each in partitions} | dict(values)
    series = {(key.split()[0], tuple(key.split()[1:])): value for key, value in values.items()}
    return Readings({contract: ContractReadings(series, **more)})


def served(*live, lost=(), totals=None):
    """As the keys of `worker`, with NaN as None."""
    families = merged(live, lost, totals or RunningTotals(), {}).families()
    samples = [each for family in families for each in family.samples if "contract" in each.labels]
    found = {
        " ".join([each.name.removeprefix(PREFIX), *(v for k, v in each.labels.items() if k != "contract")]): each.value
        for each in samples
    }
    assert len(found) == len(samples)
    return {key: None if math.isnan(value) else value for key, value in found.items()}


def incident(number, cause="unknown", stops=True):
    return OpenIncident(f"id{number}", "fare", "drift", "quarantine" if stops else "warn", cause, stops, number)


@pytest.mark.parametrize(
    ("series", "values", "expected"),
    [
        ("assigned_partitions", [2, 3], 5),
        ("halted_partitions", [1, 1], 2),
        ("volume_records previous", [10, 20], 30),
        ("volume_records previous", [10, NAN], None),
        ("volume_limit_records max", [100, 100], 100),
        ("lag_records 7", [5, 9], 9),
        ("lag_records 7", [NAN, 9], 9),
        ("lag_records 7", [9, NAN], 9),
        ("lag_records 7", [NAN, NAN], None),
        ("waiting_records 7", [4, 4], 4),
        ("waiting_incident_records 7", [NAN, 4], 4),
        ("waiting kafka", [1, 1], 1),
        ("waiting kafka", [0, 1], 1),
        ("stalled", [1, 0], 1),
        ("shadow", [1, 1], 1),
        ("contract_info 1.0.0 team someone", [1, 1], 1),
        ("unregistered_schemas", [2, 2], 2),
        ("last_record_timestamp_seconds", [100, 200], 200),
        ("quarantine_expiry_timestamp_seconds", [100, 200], 100),
        ("freshness_target_ratio 99", [0.99, 0.99], 0.99),
        ("field_psi fare", [0.1, 0.7], 0.7),
        ("field_null_share fare", [0.5, 0], 0.5),
        ("field_mean_ratio fare", [1, 2], 1.5),
        ("field_median_shift fare", [NAN, -0.5], -0.5),
    ],
)
def test_a_gauge_is_merged_by_its_meaning(series, values, expected):
    workers = [worker({series: value}, partitions=[number]) for number, value in enumerate(values)]

    assert served(*workers)[series] == expected


def test_the_last_window_of_a_worker_without_partitions_is_left_out():
    assert served(worker({"field_psi fare": 9}), worker({"field_psi fare": 1}, partitions=[0]))["field_psi fare"] == 1


def test_an_incident_counts_once_with_the_best_guess_and_only_so_many_are_named():
    first = worker(incidents=[incident(number) for number in range(15)])
    second = worker(incidents=[incident(0, "unit_change"), *map(incident, range(10, 30)), incident(99, stops=False)])

    found = served(first, second)

    assert (found["open_incidents fare drift"], found["open_warnings fare drift"]) == (30, 1)
    named = [key.split()[1::4] for key in found if key.startswith("incident_info")]
    assert named == [["id0", "unit_change"], *([f"id{number}", "unknown"] for number in range(1, MAX_NAMED_INCIDENTS))]


def test_a_lost_workers_partitions_are_unknown_until_another_has_them():
    def own(partition, version):
        values = {"assigned_partitions": 1, f"waiting_records {partition}": 3, "volume_records current": 5}
        return values | {f"contract_info {version} team someone": 1}

    trouble = {"halted_partitions": 1, "waiting kafka": 1}
    lost = worker(own(1, "old") | trouble, partitions=[1], incidents=[incident(1)])

    assert served(worker(own(0, "new"), partitions=[0]), lost=[lost]) == {
        "contract_info new team someone": 1,
        "assigned_partitions": 1,
        "halted_partitions": 1,
        "waiting kafka": 0,
        "lag_records 0": 0,
        "lag_records 1": None,
        "waiting_records 0": 3,
        "waiting_records 1": None,
        "volume_records current": None,
        "open_incidents fare drift": 1,
        "incident_info id1 fare drift quarantine unknown": 1,
    }
    successor = worker(own(0, "new"), partitions=[0, 1])
    assert served(successor, lost=[lost]) == served(successor)


def test_with_every_worker_lost_the_contract_is_still_named_and_has_no_partition():
    found = served(lost=[worker({"shadow": 0, "contract_info 1 team someone": 1, "assigned_partitions": 2})])

    assert found == {"shadow": 0, "contract_info 1 team someone": 1, "assigned_partitions": 0}


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 5) | st.sampled_from(["dies", "drops the contract"]))))
def test_counts_are_the_sum_of_all_that_any_worker_has_reported(steps):
    totals, lives, counts, expected = RunningTotals(), Counter(), Counter(), 0
    for index, step in steps:
        process = index, lives[index]
        if step == "dies":
            totals.forget(process)
            lives[index] += 1
        elif step == "drops the contract":
            totals.note(process, Readings())
        else:
            counts[process] += step
            count, expected = counts[process], expected + step
            histograms = {"batch_seconds": Buckets((1, math.inf), (count, 2 * count), count / 2)}
            totals.note(
                process, worker({"records_total validated": count}, histograms=histograms, reasons={"r": count})
            )
        found = Counter(served(worker(), totals=totals))

        names = "records_total validated", "batch_seconds_bucket 1.0", "batch_seconds_count", "batch_seconds_sum"
        assert [found[name] for name in names] == [expected, expected, 3 * expected, expected / 2]
        assert totals.of("rides").reasons.get("r", 0) == expected


def test_a_histogram_that_begins_again_in_one_worker_does_not_fall():
    totals = RunningTotals()
    for counts in ((5, 1), (0, 2)):
        totals.note(0, worker(histograms={"batch_seconds": Buckets((1, math.inf), counts, 4.0)}))

    assert totals.of("rides").histograms["batch_seconds"] == ((1, math.inf), (5, 3), 8.0)


def test_a_contract_that_no_worker_runs_any_more_has_no_series():
    totals = RunningTotals()
    totals.note(0, worker({"records_total validated": 3}))

    assert served(Readings(), totals=totals) == {}


@pytest.mark.skipif(sys.platform != "linux", reason="process metrics come from /proc")
def test_process_metrics_cover_the_workers_and_keep_the_cpu_of_one_that_has_ended():
    def values(collector):
        return {sample.name: sample.value for family in collector.collect() for sample in family.samples}

    work = "import time\nheld = b'x' * 2**26\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\ninput()"
    alone = values(ProcessFamily(list))
    with subprocess.Popen([sys.executable, "-c", work], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        together = values(ProcessFamily(lambda: [child.pid]))
        child.kill()
    afterwards = values(ProcessFamily(lambda: [child.pid]))

    assert together["process_resident_memory_bytes"] > alone["process_resident_memory_bytes"] + 2**25
    assert together["process_start_time_seconds"] == alone["process_start_time_seconds"]
    assert together["process_open_fds"] <= len([*Path("/proc/self/fd").iterdir()]) + 2
    for each in (together, afterwards):
        assert each["process_cpu_seconds_total"] > alone["process_cpu_seconds_total"] + 0.25
