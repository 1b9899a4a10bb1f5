"""The worked contracts judge what they say they do, and the example repository's checks run."""

import re
import shlex
import shutil
import subprocess
from datetime import date
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from ruamel.yaml import YAML

import gatekeeper
from tests.support import bikes
from tests.support.judging import Bench, array, logical, record

ROOT = Path(__file__).parents[2]
CONTRACTS = ROOT / "rules/contracts"
NOW_MS = 1_796_083_200_000
MILLIS = logical("long", "timestamp-millis")


def test_the_worked_contracts_have_no_findings(shell):
    assert shell.json("lint", CONTRACTS, ROOT / "examples/producer/contracts")[1]["findings"] == []


def test_the_bike_contract_passes_the_real_hours_and_stops_fahrenheit(shared):
    _, schema, rows = bikes.changed(7, shared)

    stopped = Bench(CONTRACTS / "bike_hours.yaml").run(schema, rows).quarantined

    assert stopped[0] > bikes.SERVING_FROM - 168
    assert set(stopped) >= set(range(bikes.SERVING_FROM + 168, len(rows)))


def test_customer_events_are_judged_by_their_kind():
    money = logical("bytes", "decimal", precision=9, scale=2)
    shared = {"event_id": "string", "customer_id": "string", "occurred_at": MILLIS}
    schema = [
        record("Viewed", **shared, sku="string", dwell="long"),
        record("Purchased", **shared, amount=money, discount=money, items=array(record("Item", quantity="int"))),
        record("Waved"),
    ]

    def event(kind, number, **fields):
        return kind, {"event_id": str(UUID(int=number)), "customer_id": "c_0a1b2c3d", "occurred_at": NOW_MS, **fields}

    def purchase(number, discount):
        return event("Purchased", number, amount=Decimal("9.90"), discount=Decimal(discount), items=[{"quantity": 1}])

    view = event("Viewed", 1, sku="a", dwell=900)
    outcome = Bench(CONTRACTS / "customer_events.yaml").run(
        schema, [view, view, purchase(2, 1), purchase(3, 10), ("Waved", {})]
    )

    assert outcome.reasons == [None, "duplicate", None, "rule", None]


def test_a_debezium_delete_and_its_tombstone_pass_and_a_time_in_the_wrong_unit_does_not():
    row = record("Value", id="long", status="string", total_cents="long", email=["null", "string"], created_at="long")
    schema = record("Envelope", before=["null", row], after=["null", "Value"], op="string", ts_ms=["null", "long"])
    order = {"id": 1, "status": "paid", "total_cents": 990, "email": None, "created_at": NOW_MS * 1000}
    changes = [("c", None, order), ("d", order, None), ("u", order, None), ("u", order, order | {"created_at": NOW_MS})]
    bench = Bench(CONTRACTS / "orders_cdc.yaml")

    values = bench.encode(
        schema, [{"op": op, "before": old, "after": new, "ts_ms": NOW_MS} for op, old, new in changes]
    )

    assert bench.send([*values, None]).reasons == [None, None, "rule", "out_of_range", None]


PRODUCERS = {
    "rupees": {"fare": 120},
    "both": {"fare": 120, "fare_paise": 12_050},
    "paise": {"fare_paise": 12_050},
    "paise in the old field": {"fare": 12_050},
    "rupees in the new field": {"fare": 120, "fare_paise": 120},
}
# The day of each release, the level of its change, and the producers whose records its gate validates.
MIGRATION = {
    "1.0.0": (date(2026, 6, 1), None, ["rupees", "both", "rupees in the new field"]),
    "1.1.0": (date(2026, 12, 1), "minor", ["rupees", "both"]),
    "1.2.0": (date(2026, 12, 15), "minor", ["both"]),
    "2.0.0": (date(2027, 3, 2), "major", ["both", "paise", "rupees in the new field"]),
}


def test_rides_go_from_rupees_to_paise_through_diff_the_catalog_and_the_gate(shell):
    previous = None
    for version, (day, level, validated) in MIGRATION.items():
        file = CONTRACTS / f"rides/{version}.yaml"
        shell.on(day)
        if previous:
            code, report = shell.json("diff", previous, file)
            assert (code, report["contracts"][0]["needs"], report["findings"]) == (0, level, [])
        assert shell("publish", file, "--catalog", "catalog")[0] == 0
        bench, passed = Bench(gatekeeper.load("rides", version=version, catalog="catalog").path), []
        for number, (producer, fares) in enumerate(PRODUCERS.items()):
            schema = record(
                "Ride", ride_id="string", city="string", completed_at=MILLIS, **dict.fromkeys(fares, "long")
            )
            ride = {"ride_id": str(UUID(int=number)), "city": "Tura", "completed_at": NOW_MS, **fares}
            passed += [] if bench.run(schema, [ride]).quarantined else [producer]
        assert passed == validated, version
        previous = file


@pytest.mark.parametrize(
    ("old", "day", "code"), [("1.0.0", date(2027, 3, 2), "short_notice"), ("1.2.0", date(2027, 3, 1), "removed_early")]
)
def test_no_step_of_the_migration_can_be_hurried(shell, old, day, code):
    files = (CONTRACTS / f"rides/{version}.yaml" for version in (old, "2.0.0"))

    exit_code, report = shell.json("diff", *files, "--today", day)

    assert (exit_code, report["findings"][0]["code"]) == (1, code)


def example_commands():
    """Those of the workflow's pull request job, and then those of the hooks as the example sets them up."""
    load = YAML(typ="safe", pure=True).load
    steps = load(Path(".github/workflows/contracts.yaml"))["jobs"]["check"]["steps"]
    commands = [shlex.split(step.get("run", "").replace("$BASE", "origin/main")) for step in steps]
    hooks = {hook["id"]: hook for hook in load(ROOT / ".pre-commit-hooks.yaml")}
    for used in load(Path(".pre-commit-config.yaml"))["repos"][0]["hooks"]:
        hook = hooks[used["id"]] | used
        files = [
            name for name in ("contracts/rides.yaml", "schemas/rides.avsc") if re.search(hook.get("files", ""), name)
        ]
        commands.append([*hook["entry"].split(), *hook.get("args", ()), *files * hook.get("pass_filenames", True)])
    return [command[1:] for command in commands if command[:1] == ["gatekeeper"]]


def test_the_example_repositorys_checks_pass_as_it_is_and_fail_a_break(shell):
    shutil.copytree(ROOT / "examples/producer", ".", dirs_exist_ok=True)
    shell.commit("origin/main")

    assert [shell(*command)[0] for command in example_commands()] == [0, 0, 0] * 2
    for file, old, new in (
        ("contracts/rides.yaml", "unit: rupees", "unit: paise"),
        ("schemas/rides.avsc", "fare", "f"),
    ):
        Path(file).write_text(Path(file).read_text().replace(old, new))
    assert [shell(*command)[0] for command in example_commands()] == [0, 1, 1] * 2


def test_the_example_workflow_passes_actionlint(tool):
    workflow = ROOT / "examples/producer/.github/workflows/contracts.yaml"

    done = subprocess.run([tool("actionlint"), workflow], capture_output=True, text=True, check=False)

    assert (done.returncode, done.stdout + done.stderr) == (0, "")
