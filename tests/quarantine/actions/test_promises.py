"""What every action promises: it applies the plan shown, is signed, outlasts a crash, and its command is it."""

import shlex
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import UnusableInput
from gatekeeper.findings.reasons import Reason
from gatekeeper.judge.state import Cause
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.quarantine.actions.accept import Accept
from gatekeeper.quarantine.actions.action import OperatorAction
from gatekeeper.quarantine.actions.dismiss import Dismiss
from gatekeeper.quarantine.actions.redrive.action import Redrive
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.action import RepairIncident
from gatekeeper.quarantine.actions.repair.fixes import Fix
from gatekeeper.quarantine.actions.resume import Resume
from gatekeeper.quarantine.actions.seal import PlanChanged
from gatekeeper.quarantine.entries import Selection
from gatekeeper.state.decisions import Actor, read_decisions
from tests.support.judging import write_contract
from tests.support.on_call import connection_of, judge, say
from tests.support.stream import offsets, readings

RULES = """
window: {size: 40}
fields:
  id: {type: long, min: 0, on_fail: halt}
  level: {type: double, drift: {mode: fixed}}
"""
USUAL = [100 + number * 7 % 40 for number in range(120)]
HELD = list(range(120, 160))
ADA = Actor("ada", datetime.now(UTC))
BO = Actor("bo", ADA.time, verified=True, via="OpenID Connect", subject="u-2", approved_by="cy")
NOTE = "it's $real"
DRIFT = Cause(Reason.DRIFT, "level")
FIX = RedriveRequest(Selection(first_offset=120), fixes=(Fix("level", "level / 2.9"),))
ACTIONS = {
    "redrive": lambda contract, group: Redrive(contract, group, FIX, note=NOTE),
    "repair": lambda contract, group: RepairIncident(contract, group, DRIFT.incident_id("test"), note=NOTE),
    "dismiss": lambda contract, group: Dismiss(contract, group, Selection(first_offset=120), note=NOTE),
    "accept": lambda contract, group: Accept(contract, group, field="level", force=True, note=NOTE),
    "resume": lambda contract, group: Resume(contract, group, 0, note=NOTE),
}
PLANNED = {
    "redrive": lambda report: report.released,
    "repair": lambda report: report.release.released,
    "dismiss": lambda report: report.count,
    "accept": lambda report: report.release.released,
    "resume": lambda report: report.offsets[0],
}


def decisions(stream):
    with LogReader(connection_of(stream), stream.group) as reader:
        return read_decisions(reader, load_contract(stream.contract), stream.group)


def written(stream):
    return offsets(stream.validated()), offsets(stream.quarantined()), len(stream.state())


def sealed(stream, action):
    return replace(action, seal=action.plan(connection_of(stream)).seal, run="job-1")


def send_fault(stream, kind, partition, lead_in=USUAL):
    stream.send(
        readings(lead_in + [(100 if kind == "repair" else 2.9) * each for each in USUAL[:40]]), partition=partition
    )
    stream.send(readings([290], first_id=-1) if kind == "resume" else [], partition=partition)


def test_every_action_is_held_to_the_promises(tmp_path):
    contract = load_contract(write_contract(tmp_path, RULES))

    assert {type(make(contract, "g")) for make in ACTIONS.values()} == set(OperatorAction.__subclasses__())


@pytest.mark.parametrize("kind", ACTIONS)
def test_a_note_that_is_too_long_to_keep_is_refused(tmp_path, kind):
    action = ACTIONS[kind](load_contract(write_contract(tmp_path, RULES)), "g")

    with pytest.raises(UnusableInput, match="--note has 1,001 characters"):
        replace(action, note="x" * 1001)


@pytest.mark.parametrize(
    ("kind", "planned", "first_offset", "released"),
    [
        ("redrive", 40, 120, HELD),
        ("repair", 40, 120, HELD),
        ("dismiss", 40, 120, []),
        ("accept", 40, 120, HELD),
        ("resume", 160, 160, []),
    ],
)
def test_a_plan_writes_nothing_and_applying_it_is_signed_and_can_be_repeated(
    stream, kind, planned, first_offset, released
):
    stream.create(RULES)
    send_fault(stream, kind, 0)
    judge(stream)
    action, before = ACTIONS[kind](load_contract(stream.contract), stream.group), written(stream)

    assert PLANNED[kind](action.plan(connection_of(stream))) == planned
    assert (written(stream), decisions(stream)) == (before, [])

    assert PLANNED[kind](action.apply(connection_of(stream), ADA)) == planned
    stored = "redrive" if kind == "repair" else kind
    first, *_ = found = decisions(stream)
    assert (first.kind, first.note, first.contract, first.offsets) == (stored, NOTE, "test@1.0.0", {0: first_offset})
    assert {(one.by, one.at) for one in found} == {("ada", ADA.at)}
    assert len(first.incidents) == (kind != "resume")

    judge(stream)
    _, *words = shlex.split(action.command())
    at = words.index(str(stream.contract))
    say(stream, " ".join(words[:at]), *words[at + 1 :], *(["--apply"] if words[0] == "quarantine" else []))
    judge(stream)

    assert offsets(stream.validated()) == [*range(120), *released]
    assert offsets(stream.quarantined()) == HELD + [160] * (kind == "resume")
    assert decisions(stream) == found


@pytest.mark.parametrize("kind", ACTIONS)
def test_a_sealed_plan_is_refused_under_another_contract_and_after_another_operator(stream, kind):
    send_fault(stream.create(RULES), kind, 0)
    judge(stream)
    plain, connection = ACTIONS[kind](load_contract(stream.contract), stream.group), connection_of(stream)
    action, before = sealed(stream, plain), written(stream)
    stream.rewrite(RULES + "# edited\n")

    with pytest.raises(PlanChanged):
        replace(action, contract=load_contract(stream.contract)).apply(connection, ADA)
    assert written(stream) == before

    if kind in ("accept", "resume"):
        with pytest.raises(KeyboardInterrupt):
            replace(action, run="job-2").apply(connection, BO, die_once_written)
    else:
        Dismiss(plain.contract, stream.group, Selection(first_offset=159), note="no").apply(connection, BO)
    before = written(stream)
    with pytest.raises(PlanChanged):
        action.apply(connection, ADA)
    assert written(stream) == before


def die_once_written(progress):
    if progress.stage in ("releasing records", "dismissing records", "waiting for the gates", "telling the gates"):
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("kind", "count", "ids", "purpose"),
    [
        ("redrive", 80, ["job-1"], "fix"),
        ("repair", 80, ["repair-job-1"], "repair"),
        ("dismiss", 80, ["job-1"], None),
        # Its episodes are open, so it also releases the window that they held after the plan.
        ("accept", 120, ["job-1", "accepted-job-1"], "accepted"),
        ("resume", 160, ["job-1"], None),
    ],
)
def test_a_sealed_run_that_dies_is_finished_as_one_decision_and_leaves_later_records_alone(
    stream, monkeypatch, kind, count, ids, purpose
):
    monkeypatch.setattr("gatekeeper.quarantine.actions.dismiss._PAGE_RECORDS", 40)
    stream.create(RULES, partitions=2)
    for partition in (0, 1):
        send_fault(stream, kind, partition)
    judge(stream)
    action, connection = (
        sealed(stream, ACTIONS[kind](load_contract(stream.contract), stream.group)),
        connection_of(stream),
    )
    send_fault(stream, kind, 1, lead_in=[])
    judge(stream)

    with pytest.raises(KeyboardInterrupt):
        action.apply(connection, BO, die_once_written)
    if kind in ("accept", "resume"):
        judge(stream)
    if kind == "accept":
        with pytest.raises(KeyboardInterrupt):
            action.apply(connection, BO, die_once_written)
    assert sum(decisions(stream)[-1].outcomes.values()) == 40 * (kind != "resume")
    report = action.apply(connection, replace(ADA, time=ADA.time + timedelta(hours=1)))

    found, after = decisions(stream), written(stream)
    assert (PLANNED[kind](report), report.seal.digest) == (count, action.seal.digest)
    assert ([one.id for one in found], found[-1].purpose) == (ids, purpose)
    assert {(one.by, one.at, one.verified, one.via, one.subject, one.approved_by, one.plan) for one in found} == {
        ("bo", BO.at, True, "OpenID Connect", "u-2", "cy", action.seal.digest)
    }
    if kind != "resume":
        assert sum(found[-1].outcomes.values()) == count
        assert found[-1].places == {(partition, DRIFT.incident_id("test"), 120) for partition in (0, 1)}
        assert [*Counter(one.key() for one in stream.state() if b"/ledger/" in one.key()).values()] == [1, 1]
        assert len(stream.validated()) == 240 + count * (kind != "dismiss")

    assert PLANNED[kind](action.apply(connection, ADA)) == count
    if kind != "accept":
        stream.rewrite(RULES + "# edited\n")
        again = replace(action, contract=load_contract(stream.contract)).apply(connection, ADA)
        assert PLANNED[kind](again) == count
    assert written(stream) == after


def test_a_command_has_every_setting_of_its_action_quoted_for_a_shell(tmp_path):
    contract = replace(load_contract(write_contract(tmp_path, RULES)), path="my rides.yaml")
    selection = Selection(keys=frozenset({b"a b", b"\xff"}), partitions=frozenset({0}), first_offset=0, since_ms=0)
    request = RedriveRequest(selection, "city = 'Tura'", (Fix('a "b"', "1"),), frozenset({"x"}), True, True)
    actions = [
        Redrive(contract, "blue", request),
        Dismiss(contract, "gatekeeper.test", note="WHY"),
        Accept(contract, "gatekeeper.test", "3fa2c1d9", period=timedelta(hours=36)),
        Accept(contract, "gatekeeper.test", field="level", period=timedelta(days=1, hours=1, seconds=1)),
        Accept(contract, "gatekeeper.test", field="level", undo=True),
        Resume(contract, "gatekeeper.test"),
    ]

    assert [shlex.split(action.command())[1:] for action in actions] == [
        [
            *("quarantine", "redrive", "my rides.yaml", "--partition", "0", "--offsets", "0.."),
            *("--since", "1970-01-01T00:00:00.000Z", "--key", "a b", "--key", "hex:ff", "--where", "city = 'Tura'"),
            *("--fix", '"a ""b""" = 1', "--drop-header", "x", "--dismissed", "--force", "--group", "blue"),
        ],
        ["quarantine", "dismiss", "my rides.yaml", "--note", "WHY"],
        ["accept", "my rides.yaml", "3fa2c1d9", "--for", "36h"],
        ["accept", "my rides.yaml", "--field", "level", "--for", "90001s"],
        ["accept", "my rides.yaml", "--field", "level", "--undo"],
        ["resume", "my rides.yaml"],
    ]
    assert Fix.parse(request.fixes[0].text) == request.fixes[0]
