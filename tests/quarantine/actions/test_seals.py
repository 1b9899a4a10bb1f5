"""What comes between a plan and its run: the plan is refused whole, or the run does no more than it."""

from dataclasses import replace
from datetime import timedelta

import pytest
from confluent_kafka import TopicPartition

from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import UnusableInput
from gatekeeper.quarantine.actions.accept import Accept
from gatekeeper.quarantine.actions.dismiss import Dismiss
from gatekeeper.quarantine.actions.fates import PlannedFates
from gatekeeper.quarantine.actions.redrive.action import Redrive
from gatekeeper.quarantine.actions.redrive.examining import Examiner
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.fixes import Fix
from gatekeeper.quarantine.actions.resume import Resume
from gatekeeper.quarantine.actions.seal import PlanChanged
from gatekeeper.quarantine.entries import Selection
from gatekeeper.state.ledger import Outcome
from tests.quarantine.actions.test_promises import ADA, RULES, USUAL, decisions, sealed, written
from tests.support.judging import write_contract
from tests.support.on_call import ask, connection_of, judge, rows_read, say
from tests.support.stream import LEVEL_RULES, offsets, readings
from tests.support.topics import Raw

HALVE = RedriveRequest(fixes=(Fix("level", "level / 2"),))
RISEN = [2.9 * level for level in USUAL[:40]]


def digests(*additions):
    fates = PlannedFates(keep=False)
    for each in additions:
        fates.add(*each)
    return fates.digests


def test_a_digest_tells_each_record_fate_and_value_apart_and_not_how_they_were_chunked():
    plans = [
        [(0, Outcome.FIXED, [1, 2], ["a", "b"])],
        [(0, Outcome.FIXED, [1, 2], ["a", "c"])],
        [(0, Outcome.FIXED, [1, 3], ["a", "b"])],
        [(1, Outcome.FIXED, [1, 2], ["a", "b"])],
        [(0, Outcome.FIXED, [1, 2], ["a", "b"]), (0, None, [3])],
        *([(0, outcome, [1, 2])] for outcome in (Outcome.REDRIVEN, Outcome.SUPERSEDED, Outcome.DISMISSED, None)),
    ]

    assert len({str(digests(*plan)) for plan in plans}) == len(plans)
    assert digests((0, Outcome.FIXED, [1], ["a"]), (0, None, []), (0, Outcome.FIXED, [2], ["b"])) == digests(*plans[0])


@pytest.mark.parametrize("run", ["a/b", "repair-1", "x" * 101, "a\n"])
def test_an_id_that_a_key_could_not_keep_is_refused(tmp_path, run):
    with pytest.raises(UnusableInput, match="cannot be the id of a run"):
        Resume(load_contract(write_contract(tmp_path, RULES)), "g", run=run)


def three_too_high(stream):
    stream.create().send(readings([150, 160, 170]))
    judge(stream)
    return Redrive(load_contract(stream.contract), stream.group, HALVE)


def test_a_seal_fits_no_other_request_no_other_run_and_no_records_that_have_expired(stream):
    connection = connection_of(stream)
    action = sealed(stream, three_too_high(stream))
    others = replace(HALVE, force=True), replace(HALVE, fixes=(Fix("level", "level / 3"),))

    for request in others:
        with pytest.raises(PlanChanged):
            replace(action, request=request).apply(connection, ADA)
    place = TopicPartition(f"{stream.topic}.quarantine", 0, 1)
    stream.kafka.admin.delete_records([place])[place].result(30)
    with pytest.raises(PlanChanged):
        action.apply(connection, ADA)
    assert stream.validated() == []

    second = sealed(stream, replace(action, seal=None, request=replace(HALVE, selection=Selection(last_offset=1))))
    assert second.apply(connection, ADA).released == 1
    with pytest.raises(UnusableInput, match="was begun with another plan"):
        action.apply(connection, ADA)


@pytest.mark.parametrize("changes_at", [1, 2])
def test_values_that_come_out_otherwise_in_the_check_or_after_it_are_not_written(stream, monkeypatch, changes_at):
    """A fix's SQL has no clock and no chance, so the examiner is made to have one."""
    action, examine, passes = sealed(stream, three_too_high(stream)), Examiner.examine, []

    def drifting(examiner, records):
        passes.append(examine(examiner, records))
        if len(passes) < changes_at:
            return passes[-1]
        return [replace(one, changes=[one.changes[0]._replace(after=1.0)]) for one in passes[-1]]

    monkeypatch.setattr(Examiner, "examine", drifting)
    with pytest.raises(PlanChanged):
        action.apply(connection_of(stream), ADA)

    assert (len(passes), stream.validated(), decisions(stream)) == (changes_at, [], [])


def test_a_writer_between_the_check_and_the_write_stops_the_run_before_it_writes(stream):
    action = sealed(stream, three_too_high(stream))

    def dismiss_one(progress):
        if progress.stage == "checking the plan":
            Dismiss(action.contract, stream.group, Selection(first_offset=2), note="no").apply(connection, ADA)

    connection = connection_of(stream)
    with pytest.raises(PlanChanged, match="someone else has dealt with some"):
        action.apply(connection, ADA, dismiss_one)

    assert (stream.validated(), [one.kind for one in decisions(stream)]) == ([], ["dismiss"])


def test_a_key_that_got_a_later_record_since_the_plan_is_not_overtaken(stream):
    def send(*levels):
        values = stream.encode(readings(levels))
        stream.send_raw([Raw(one.value, key=b"%d" % number) for number, one in enumerate(values)])
        judge(stream)

    stream.create(f"changelog: true{LEVEL_RULES}")
    send(150, 160)
    action = sealed(stream, Redrive(load_contract(stream.contract), stream.group, HALVE))
    send(10)

    report = action.apply(connection_of(stream), ADA)

    assert (report.fixed.count, report.superseded.count) == (1, 1)
    assert [row["level"] for row in rows_read(stream)] == [10, 80]


def test_an_episode_or_a_halt_that_came_after_the_plan_is_not_decided_unseen(stream):
    stream.create(RULES, partitions=4)
    contract, connection = load_contract(stream.contract), connection_of(stream)

    def spoil(drifting, halted):
        stream.send(readings(USUAL + RISEN), partition=drifting)
        stream.send(readings([100], first_id=-1), partition=halted)
        judge(stream)

    spoil(0, 1)
    accept = Accept(contract, stream.group, field="level", force=True)
    actions = [
        sealed(stream, each)
        for each in (accept, replace(accept, period=timedelta(hours=1)), Resume(contract, stream.group))
    ]
    spoil(2, 3)
    before = written(stream)

    for action in actions:
        with pytest.raises(PlanChanged):
            action.apply(connection, ADA)
    assert written(stream) == before


def test_a_closed_episode_is_accepted_with_its_very_records_or_not_at_all(stream):
    stream.create(RULES, partitions=2)
    for partition in (0, 1):
        stream.send(readings(USUAL + RISEN + USUAL), partition=partition)
    judge(stream)
    name = ask(stream, "quarantine list")["records"][0]["episode"]
    accept, connection = Accept(load_contract(stream.contract), stream.group, name, force=True), connection_of(stream)
    stale = sealed(stream, accept)
    say(stream, "quarantine dismiss", "--offsets", 120, "--note", "a test record", "--apply")

    with pytest.raises(PlanChanged):
        stale.apply(connection, ADA)
    assert [one.kind for one in decisions(stream)] == ["dismiss"]

    def die(progress):
        if progress.stage == "releasing records":
            raise KeyboardInterrupt

    action = sealed(stream, accept)
    with pytest.raises(KeyboardInterrupt):
        action.apply(connection, ADA, die)
    report = action.apply(connection, ADA)

    assert (report.release.released, report.seal) == (78, action.seal)
    assert sorted(offsets(stream.validated())).count(121) == 2
    signed = {one.id: one.plan for one in decisions(stream) if one.kind != "dismiss"}
    assert signed == dict.fromkeys(["job-1", "accepted-job-1"], action.seal.digest)
