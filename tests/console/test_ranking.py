"""The first page puts first what needs someone most, and calls clear only what is known to be."""

from dataclasses import replace

import pytest

from gatekeeper.console.pages.ranking import ContractRow, ranked
from gatekeeper.console.watching.snapshot import QuarantineSnapshot
from gatekeeper.console.watching.status import GateCondition, GateStatus
from gatekeeper.contract.loader import load_contract
from gatekeeper.quarantine.inspect.summary import ProblemStatus, summary_of
from gatekeeper.quarantine.inspect.tally import QuarantineTally
from gatekeeper.state.episodes import GroupState
from gatekeeper.state.ledger import Ledger
from tests.support.scenes import WEATHER, entry


@pytest.fixture
def row(tmp_path):
    (tmp_path / "c.yaml").write_text(WEATHER)
    contract = load_contract(tmp_path / "c.yaml")

    def make(
        name, condition=GateCondition.RUNNING, waiting=0, status=ProblemStatus.CLOSED, unread=0, jobs=0, **snapshot
    ):
        tally = QuarantineTally(contract, Ledger())
        tally.add([entry(n, incident="9d081530", field="temp") for n in range(waiting)])
        summary = summary_of(tally, "g", GroupState())
        summary = replace(summary, incidents=[replace(each, status=status) for each in summary.incidents])
        snapshot = QuarantineSnapshot(**{"summary": summary} | snapshot)
        return ContractRow(replace(contract, name=name), GateStatus(condition, 0, unread), snapshot, jobs)

    return make


def test_contracts_are_ranked_by_need_and_then_by_the_records_at_stake(row):
    rows = [
        row("halted", GateCondition.HALTED),
        row("dead, with many unread", GateCondition.NOT_RUNNING, unread=5000),
        row("dead", GateCondition.NOT_RUNNING, waiting=9),
        row("open", waiting=1, status=ProblemStatus.OPEN),
        row("awaits approval", waiting=1, jobs=1),
        row("behind", GateCondition.BEHIND, unread=10),
        row("more wait", waiting=3),
        row("fewer wait", waiting=2, unread=7),
        row("unknown", GateCondition.UNKNOWN),
        row("clear a"),
        row("clear b", unread=7),
    ]

    assert [each.contract.name for each in ranked(rows[::-1])] == [each.contract.name for each in rows]


def test_only_fresh_figures_under_a_running_gate_are_clear(row):
    doubtful = [
        *(row("c", each) for each in GateCondition if each is not GateCondition.RUNNING),
        row("c", failure="Kafka did not answer"),
        row("c", counting=True),
        row("c", summary=None),
        row("c", waiting=1),
    ]

    assert row("c").is_clear
    assert [each.is_clear for each in doubtful] == [False] * 8


def test_a_settled_incident_does_not_hide_an_older_one_whose_records_wait(row):
    waits = row("c", waiting=2)
    [older] = waits.snapshot.summary.incidents
    newer = replace(older, incident="0a0a0a0a", tally=None)

    def shown(*incidents):
        summary = replace(waits.snapshot.summary, incidents=incidents)
        problem, standing = replace(waits, snapshot=QuarantineSnapshot(summary)).newest
        return problem.incident, standing.word

    assert shown(newer, older) == ("9d081530", "records wait")
    assert shown(newer) == ("0a0a0a0a", "settled")
