"""What becomes of a verdict that marks: its header, its metrics, and its place in the report of `check`."""

import json
from dataclasses import replace

import pytest

from gatekeeper.clock import SYSTEM_CLOCK
from gatekeeper.files.report import CheckReport, verdict_lines
from gatekeeper.files.tally import VerdictTally
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.gate.routing import Router
from gatekeeper.judge.state import Cause, Incident
from gatekeeper.judge.verdicts import Ending, IncidentChange, RowFindings, Verdicts
from gatekeeper.kafka.headers import SOURCE, SUSPECT
from gatekeeper.kafka.outputs import one_by_one
from gatekeeper.kafka.records import Records
from gatekeeper.monitoring.metrics import ContractMetrics, Metrics, Status
from tests.support.batches import message
from tests.support.judging import bench, record


def episode(incident, field, action, store=None, since=0):
    found = text_only(Reason.DRIFT, f"{field} has moved", field)
    found = replace(found, subset=store and Subset(SubsetSource.FIELD, "store", f"of {store}", store))
    return Incident(incident, Cause(Reason.DRIFT, field), action, since, found, "rule", 0)


NORTH, SOUTH = episode("aaaaaaaa", "fare", Action.MARK, "north"), episode("aaaaaaaa", "fare", Action.MARK, "south", 1)
TIPS, HOLD = episode("bbbbbbbb", "tip", Action.MARK), episode("aaaaaaaa", "fare", Action.QUARANTINE, "west", 2)


@pytest.fixture
def gate(tmp_path):
    return bench(tmp_path, "topic: t\nfields: {fare: {type: long}, tip: {type: long}}")


@pytest.fixture
def verdicts():
    """Of five records, the third is held though an incident would mark it, and the last is clean."""
    findings = RowFindings()
    for incident, rows in ((HOLD, [2]), (NORTH, [0]), (SOUTH, [1]), (TIPS, [1, 2, 3])):
        findings.add(incident.finding_for_records, rows)
    opened = [IncidentChange(each, each.since_offset) for each in (NORTH, SOUTH, TIPS, HOLD)]
    return Verdicts(5, findings, [*opened, IncidentChange(SOUTH, 4, Ending.RECOVERED)])


@pytest.mark.parametrize("earlier", [[], [(SUSPECT, b"upstream")]])
def test_a_marked_record_is_validated_unchanged_with_the_id_of_its_first_incident(gate, verdicts, earlier):
    values, own = gate.encode(record(fare="long", tip="long"), [{"fare": 1, "tip": 1}] * 5), ("trace", b"1")
    records = Records.of([message(offset, value, headers=[own, *earlier]) for offset, value in enumerate(values)])

    copies = Router(gate.contract, gate.contract.topics, gate.decoder, 1).route(0, records, verdicts, ())

    validated, [held] = ([*one_by_one([each])] for each in copies)
    assert [[header for header in each.headers if header[0] != SOURCE] for each in validated] == [
        [own, (SUSPECT, b"aaaaaaaa")],
        [own, (SUSPECT, b"aaaaaaaa")],
        [own, (SUSPECT, b"bbbbbbbb")],
        [own, *earlier],
    ]
    assert {each.value for each in validated} == set(values)
    assert [header for header in held.headers if header[0] == SUSPECT] == earlier
    assert list(records.headers) == [[own, *earlier]] * 5


def test_marks_are_counted_and_are_one_warning_for_each_id_with_no_subset_in_a_label(gate, verdicts):
    status = Status(gate.contract, shadow=False, incidents=[NORTH, HOLD, SOUTH, TIPS])
    metrics = ContractMetrics(Metrics(), status, SYSTEM_CLOCK)
    frame = gate.decode(gate.encode(record(fare="long", tip="long"), [{"fare": 1, "tip": 1}] * 5)).frame

    metrics.judged(gate.contract, frame, [verdicts], {})

    samples = {(name, *labels): value for name, labels, value in metrics.samples()}
    assert {key: value for key, value in samples.items() if key[0].startswith(("open_", "marked_", "records_"))} == {
        ("open_incidents", "fare", "drift"): 1,
        ("open_warnings", "fare", "drift"): 1,
        ("open_warnings", "tip", "drift"): 1,
        ("marked_records_total",): 3,
        ("records_total", "validated"): 4,
        ("records_total", "quarantined"): 1,
    }
    assert not any(store in repr(samples) for store in ("north", "south", "west"))


def test_check_says_which_records_are_marked_and_keeps_subsets_apart(gate, verdicts):
    tally = VerdictTally()
    tally.add(verdicts)
    report = CheckReport(gate.contract, "rides.csv", tally)

    headline, _, marked, incidents, _ = report.as_text().split("\n\n")
    lines = [json.loads(line) for line in verdict_lines(verdicts, 0)]

    assert headline.endswith("5 records, 4 validated (3 marked as suspect), 1 quarantined")
    assert marked.splitlines()[:5] == [
        "Marked as suspect",
        "  drift tip: 2 records",
        "    row 1: tip has moved (since row 0)",
        "  drift fare: 1 record",
        "    row 0: fare has moved, only from store=north (since row 0)",
    ]
    assert "aaaaaaaa drift fare, which marks its records: since row 1, closed at row 4" in incidents
    assert report.as_json()["marked"] == 3
    assert [(each.get("subset"), each["action"], each["closed_at_row"]) for each in report.as_json()["incidents"]] == [
        ("store=north", "mark", None),
        ("store=south", "mark", 4),
        (None, "mark", None),
        ("store=west", "quarantine", None),
    ]
    assert [[each["field"] for each in line.get("marked", ())] for line in lines] == [
        *(["fare"], ["fare", "tip"], [], ["tip"], [])
    ]
