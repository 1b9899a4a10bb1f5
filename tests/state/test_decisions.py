"""Operators' decisions in the state topic: their bytes, their order, and those that the release left."""

from dataclasses import replace
from datetime import datetime

import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.limits import MIN_STATE_RECORD_BYTES
from gatekeeper.state.decisions import (
    ANYWHERE,
    Actor,
    Decision,
    DecisionKind,
    RedrivePurpose,
    StoredLedgerDecision,
    decision_outputs,
    ledger_decision_output,
    read_decisions,
)
from gatekeeper.state.episodes import EpisodePlace
from gatekeeper.state.ledger import LedgerEntry, Outcome, ledger_output
from gatekeeper.state.ledger_run import Signing
from tests.released import archive
from tests.released.archive import GROUP
from tests.support.compacted import Compacted

ACCEPT = Decision(
    "0123456789abcdef",
    DecisionKind.ACCEPT,
    "ada@laptop",
    "2027-01-31T08:00:00+00:00",
    "a new tariff",
    "meters@1.0.0",
    incidents=("43627df0",),
    offsets={2: 900},
    forced=True,
    field="price",
)
RESUME = Decision("fedcba9876543210", DecisionKind.RESUME, "bo@desk", "2027-01-31T09:00:00+00:00", offsets={8: 700})
ACCEPT_RECORDS = {
    "gatekeeper.meters/order/accept/2/price": b'{"format":1,"kind":"accept","partition":2,"offset":900,'
    b'"by":"ada@laptop","at":"2027-01-31T08:00:00+00:00","subject":"price","id":"0123456789abcdef","until_ms":null,'
    b'"undo":false,"note":"a new tariff"}',
    "gatekeeper.meters/decision/0123456789abcdef": b'{"format":1,"kind":"accept","by":"ada@laptop",'
    b'"at":"2027-01-31T08:00:00+00:00","note":"a new tariff","contract":"meters@1.0.0","incidents":["43627df0"],'
    b'"offsets":{"2":900},"forced":true,"field":"price","until_ms":null,"undo":false}',
}
"""Golden: users have these bytes."""
ADA = Actor("ada@laptop", datetime.fromisoformat(ACCEPT.at), True, "OpenID Connect", "u-17", "bo@desk")
SIGNATURE = (
    b'{"format":1,"verified":true,"via":"OpenID Connect","subject":"u-17","approved_by":"bo@desk","plan":"c0de",'
)


@pytest.fixture(scope="module")
def contract():
    return load_contract(archive.GOLDEN / "files" / archive.CONTRACT)


def decided(log, contract, *decisions):
    """The log with some more decisions, once it has been compacted."""
    for decision in decisions:
        log.write(decision_outputs(log, contract, GROUP, decision))
    return Compacted(log.live)


def test_an_accept_is_written_as_its_golden_bytes_and_read_from_them(contract):
    assert decided(Compacted(), contract, ACCEPT).live == ACCEPT_RECORDS
    assert read_decisions(Compacted(ACCEPT_RECORDS), contract, GROUP) == [ACCEPT]


def test_a_verified_name_is_kept_in_the_accepts_own_record_and_leaves_its_order_as_it_was(contract):
    signed, key = replace(ACCEPT, plan="c0de", **ADA.identity), f"{GROUP}/decision/{ACCEPT.id}"
    golden = ACCEPT_RECORDS | {key: ACCEPT_RECORDS[key].replace(b'{"format":1,', SIGNATURE)}

    assert decided(Compacted(), contract, signed).live == golden
    assert read_decisions(Compacted(golden), contract, GROUP) == [signed]


def test_a_signed_release_is_written_as_its_golden_bytes_and_read_from_them(contract):
    entry, place = LedgerEntry(Outcome.REDRIVEN, ADA.name, ADA.at, run="r"), EpisodePlace(1, "43627df0", 4)
    record = Signing(entry, ADA, RedrivePurpose.ACCEPTED, "c0de", 2).record().naming({"43627df0"}, {place})
    log, own = Compacted(), ledger_decision_output(contract.topics, "r", record)
    log.write([ledger_output(contract.topics, entry, 0, [(1, 5)]), own])

    assert own.value == SIGNATURE + (
        b'"incidents":["43627df0"],"purpose":"accepted","planned":2,"episodes":[[1,"43627df0",4]]}'
    )
    [found] = read_decisions(log, contract, GROUP)
    assert {name: getattr(found, name) for name in ADA.identity} == ADA.identity
    assert (found.purpose, found.plan, found.planned, found.places) == ("accepted", "c0de", 2, {place})

    log.write([own._replace(value=own.value.replace(b'"accepted"', b'"of a later release"'))])
    assert read_decisions(Compacted(log.live), contract, GROUP)[0].purpose == "release"


@pytest.mark.parametrize("count", [200, 5000])
def test_a_decision_about_any_number_of_episodes_fits_the_smallest_topic(contract, count):
    places = {EpisodePlace(2**31 - 1, f"{number % 300:08x}", 2**62 + number) for number in range(count)}

    record = StoredLedgerDecision(incidents=()).naming({place.incident for place in places}, places)

    assert len(ledger_decision_output(contract.topics, "r", record).value) < MIN_STATE_RECORD_BYTES
    assert record.places == places if count == 200 else (ANYWHERE, "00000000", ANYWHERE) in record.places


def test_a_redrive_adds_only_its_incidents_to_what_the_ledger_has(contract):
    fixed = LedgerEntry(Outcome.FIXED, "ada@laptop", ACCEPT.at, "paise", "meters@1.0.0", ("a = a / 100",), run="r")
    log, own = (
        Compacted(),
        ledger_decision_output(contract.topics, "r", StoredLedgerDecision(incidents=("0000aaaa", "43627df0"))),
    )
    log.write([ledger_output(contract.topics, fixed, 0, [(1, 5), (1, 6), (2, 9)]), own])
    log.write([ledger_output(contract.topics, replace(fixed, outcome=Outcome.REDRIVEN), 1, [(1, 30)]), own])

    assert (own.key, own.value) == (
        b"/decision/released-meters/released-meters.validated/r",
        b'{"format":1,"incidents":["0000aaaa","43627df0"]}',
    )
    assert read_decisions(log, contract, "any-group") == [
        Decision(
            *("r", DecisionKind.REDRIVE, "ada@laptop", ACCEPT.at, "paise", "meters@1.0.0"),
            incidents=("0000aaaa", "43627df0"),
            offsets={1: 5, 2: 9},
            outcomes={Outcome.FIXED: 3, Outcome.REDRIVEN: 1},
            fixes=("a = a / 100",),
            purpose=RedrivePurpose.FIX,
        )
    ]


def test_a_later_decision_on_the_same_field_or_halt_keeps_the_earlier(contract):
    undo = replace(ACCEPT, id="1", at="2027-02-01T08:00:00+00:00", undo=True)
    again = replace(RESUME, id="2", at="2027-02-02T08:00:00+00:00", offsets={8: 800})

    log = decided(Compacted(), contract, ACCEPT, RESUME, undo, again)

    assert read_decisions(log, contract, GROUP) == [ACCEPT, RESUME, undo, again]
    assert read_decisions(log, contract, "another-group") == []


def test_each_decision_of_the_release_is_read_once_and_in_order(contract):
    found = read_decisions(Compacted(archive.live_state()), contract, GROUP)

    assert [(one.kind, one.field or one.outcomes, len(one.offsets)) for one in found] == [
        ("accept", "temp", 1),
        ("accept", "feels", 1),
        ("accept", "price", 1),
        ("redrive", {"redriven": 100}, 1),
        ("accept", "flow", 12),
        ("accept", "toll", 12),
        ("accept", "load", 11),
        ("accept", "rate", 1),
        ("redrive", {"superseded": 50, "redriven": 50}, 1),
        ("redrive", {"fixed": 2}, 1),
        ("dismiss", {"dismissed": 1}, 1),
        ("resume", {}, 1),
        ("accept", "load", 1),
        ("redrive", {"redriven": 100}, 1),
    ]
    assert {(one.verified, one.via, one.approved_by, one.plan) for one in found} == {(False, "", "", "")}
    assert (found[0].by, found[0].note, found[0].offsets) == ("operator@vm", "new tariff", {2: 200})
    assert (found[-2].incidents, found[-1].note) == (("821a8d47",), "accepted 821a8d47")


def test_overwriting_the_commands_of_the_release_loses_none_of_its_decisions(contract):
    before = read_decisions(Compacted(archive.live_state()), contract, GROUP)
    one_of_twelve = replace(ACCEPT, id="1", field="flow")

    log = decided(Compacted(archive.live_state()), contract, ACCEPT, one_of_twelve, RESUME)

    assert read_decisions(log, contract, GROUP) == [*before, ACCEPT, one_of_twelve, RESUME]


def test_a_kind_of_a_later_release_is_skipped_and_its_format_stops_only_the_reader(contract):
    key = f"{GROUP}/decision/{ACCEPT.id}"
    unknown = Compacted({key: ACCEPT_RECORDS[key].replace(b'"accept"', b'"approve"')})
    newer = decided(Compacted({key: b'{"format":2}'}), contract, RESUME)

    assert read_decisions(unknown, contract, GROUP) == []
    with pytest.raises(EnvironmentFailure, match="run the newer release"):
        read_decisions(newer, contract, GROUP)


def test_a_damaged_command_does_not_stop_the_resume_that_replaces_it(contract):
    log = decided(Compacted({f"{GROUP}/order/resume/8/": b"junk"}), contract, RESUME)

    assert read_decisions(log, contract, GROUP) == [RESUME]
