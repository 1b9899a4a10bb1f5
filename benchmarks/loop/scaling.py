"""The section on how the gate's cost grows with its work."""

from dataclasses import asdict

from benchmarks.loop.backlog import filled
from benchmarks.loop.contenders import GATE
from benchmarks.loop.options import Options
from benchmarks.loop.report import Report, Target, print_table, ratios, spread
from benchmarks.loop.runs import Entry, in_turns
from benchmarks.loop.stage import Stage
from benchmarks.loop.workload import Workload
from benchmarks.shapes import FLAT, widened

RECORDS = 200_000
LIMITS = {"records": 1.1, "fields": 1.1, "partitions": 1.1, "contracts": 1.15}
"""Cost that grows as the work does gives 1. The rest allows for the noise between two runs."""
_ONCE = "1×"


def scaling(stage: Stage, options: Options, report: Report) -> None:
    """The gate on flat records with 10 times the records, fields, partitions or contracts."""
    count = options.records or RECORDS
    # Every topic goes on past its end mark, so that a short run fetches ahead as a long one does.
    long, warm = filled(stage, Workload(FLAT, 12 * count)), count // 2
    entries = {
        _ONCE: Entry(GATE, long, (warm, warm + count)),
        "records": Entry(GATE, long, (warm, warm + 10 * count)),
        "fields": Entry(GATE, filled(stage, Workload(widened(FLAT, 10), count)), (count // 10, 3 * count // 4)),
        "partitions": Entry(GATE, filled(stage, Workload(FLAT, 4 * count, partitions=120)), (warm, 3 * count)),
        "contracts": Entry(GATE, long, (count, 6 * count), contracts=10),
    }
    runs = in_turns(stage, entries, options.rounds or 3, options.prefixes)
    report.raw["scaling"] = {name: [asdict(run) for run in each] for name, each in runs.items()}
    print_table(
        ("10 times the", "Fields", "Partitions", "Contracts", "Records timed", "CPU µs a record", "Peak MB"),
        (
            (
                "(nothing)" if name == _ONCE else name,
                len(entry.backlog.shape.fields),
                len(entry.backlog.labels),
                entry.contracts,
                f"{runs[name][0].records:,}",
                spread(run.cpu_us for run in runs[name]),
                spread((run.peak_mb for run in runs[name]), 0),
            )
            for name, entry in entries.items()
        ),
    )
    per_value = {name: [run.cpu_us / len(entries[name].backlog.shape.fields) for run in runs[name]] for name in runs}
    once = per_value.pop(_ONCE)
    report.hold_to(
        [
            Target(
                f"CPU per {'value' if name == 'fields' else 'record'} with 10 times the {name}",
                ratios(costs, once),
                "≤",
                LIMITS[name],
                "×",
            )
            for name, costs in per_value.items()
        ]
    )
