"""`quarantine history`: which decisions are about what, and how each is put."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.state import Cause
from gatekeeper.quarantine.actions.redrive.action import Redrive
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.fixes import Fix
from gatekeeper.quarantine.entries import Selection
from gatekeeper.quarantine.episode_names import WholeEpisode
from gatekeeper.quarantine.inspect.history import (
    decisions_about,
    history_text,
    identity_text,
    is_accepted_by,
    what_text,
)
from gatekeeper.state.decisions import ANYWHERE, Actor, Decision, DecisionKind, RedrivePurpose, read_decisions
from gatekeeper.state.episodes import Episode, EpisodePlace
from gatekeeper.state.ledger import Outcome
from tests.released import archive
from tests.support.compacted import Compacted
from tests.support.on_call import ask, connection_of, judge, say
from tests.support.stream import readings

ID = "0a1b2c3d"
REDRIVE = Decision("r", DecisionKind.REDRIVE, "ada", "2027-01-31T08:00:00+00:00", purpose=RedrivePurpose.RELEASE)
ACCEPT = replace(REDRIVE, kind=DecisionKind.ACCEPT, purpose=None, field="fare", incidents=(ID,))
RESUME = replace(ACCEPT, kind=DecisionKind.RESUME, field="")
RULES = """
window: {size: 40}
fields:
  id: {type: long}
  level: {type: double, drift: {mode: fixed}}
"""
USUAL = [100 + number * 7 % 40 for number in range(120)]


def episode(first, stop):
    part = Episode(0, ID, first, stop, Cause(Reason.DRIFT, "fare"), Action.QUARANTINE, 0)
    return WholeEpisode(part.name, (part,))


@pytest.mark.parametrize(
    ("decision", "about"),
    [
        # Two subsets' episodes share offsets, and only the stored episode tells them apart.
        (replace(REDRIVE, incidents=(ID,), places={EpisodePlace(0, ID, 110)}, edges=({0: [110, 200]},)), [110]),
        (replace(REDRIVE, incidents=("ffffffff",), places={EpisodePlace(0, ID, 100)}), [100]),
        (
            replace(REDRIVE, places={EpisodePlace(ANYWHERE, ID, ANYWHERE)}, edges=({0: [100, 110, 599, 600]},)),
            [100, 500],
        ),
        (replace(REDRIVE, via="command line", edges=({0: [100, 600]},)), []),
        (replace(REDRIVE, incidents=("ffffffff",), edges=({0: [100, 600]},)), []),
        (replace(REDRIVE, edges=({0: [0, 100, 200, 500]}, {0: [550, 551], 1: [100, 200]})), [500]),
        (replace(ACCEPT, episodes={0: (100, 500), 1: (110,)}), [100, 500]),
        (replace(ACCEPT, offsets={0: 110}), [110]),
        (replace(ACCEPT, offsets={0: 110}, incidents=("ffffffff",)), []),
        (replace(ACCEPT, offsets={0: -1}), []),
        (replace(RESUME, offsets={0: 500, 1: 100}), [500]),
    ],
)
def test_an_episode_has_only_its_own_decisions(decision, about):
    episodes = {first: episode(first, stop) for first, stop in ((100, 200), (110, 200), (500, 600))}

    assert [first for first, each in episodes.items() if decisions_about([decision], ID, each)] == about


@pytest.mark.parametrize(
    ("decision", "text"),
    [
        (
            replace(REDRIVE, purpose=RedrivePurpose.REPAIR, outcomes={Outcome.REDRIVEN: 10, Outcome.FIXED: 70}),
            "Repaired: 70 records fixed, 10 released as they were",
        ),
        (
            replace(REDRIVE, forced=True, outcomes={Outcome.REDRIVEN: 1, Outcome.SUPERSEDED: 1200}),
            "Redrove, by force: 1 record released as it was, 1,200 skipped as superseded",
        ),
        (
            replace(REDRIVE, kind=DecisionKind.DISMISS, outcomes={Outcome.DISMISSED: 5}, planned=9),
            "Dismissed 5 records (5 of the 9 planned)",
        ),
        (replace(ACCEPT, until_ms=86_400_000), "Accepted the drift of fare until 1970-01-02T00:00:00Z"),
        (replace(ACCEPT, undo=True), "Undid the acceptance of fare"),
        (replace(RESUME, offsets={3: 70}), "Resumed partition 3 at offset 70"),
    ],
)
def test_what_was_decided_is_one_line(decision, text):
    assert what_text(decision) == text


def test_every_decision_of_the_release_is_listed_as_claimed():
    contract = load_contract(archive.GOLDEN / "files" / archive.CONTRACT)
    found = read_decisions(Compacted(archive.live_state()), contract, archive.GROUP)

    text = history_text(contract, found, len(found), is_filtered=False)

    assert {identity_text(each) for each in found} == {"operator@vm (claimed)"}
    assert text.count("(claimed)") == 14
    assert "Redrove with a fix: 2 records fixed\n" in text


def test_the_history_names_who_did_what_to_which_episode_and_shows_text_as_text(stream):
    risen = [2.9 * level for level in USUAL[:40]]
    stream.create(RULES).send(readings(USUAL + risen + USUAL + risen + USUAL))
    assert "gatekeeper-state does not exist" in say(stream, "quarantine history", exit_code=3)
    judge(stream)
    assert say(stream, "quarantine history") == "No decision has been made about test.\n"
    first, second = dict.fromkeys(each["episode"] for each in ask(stream, "quarantine list", "--limit", 0)["records"])
    incident, ada = (
        first.partition(".")[0],
        Actor("ada\x1b[2J", datetime(2020, 1, 1, tzinfo=UTC), True, "proxy", "", "bo"),
    )
    fix = RedriveRequest(Selection(last_offset=159), fixes=(Fix("level", "level / 2.9"),))
    Redrive(load_contract(stream.contract), stream.group, fix, note="one\n\u202etwo").apply(connection_of(stream), ada)
    say(stream, "quarantine dismiss", "--note", "load test", "--apply")

    def listed(*flags):
        return [(each["kind"], each["identity"]) for each in ask(stream, "quarantine history", *flags)["decisions"]]

    both = [("dismiss", "claimed"), ("redrive", "verified")]
    assert listed() == listed("--incident", incident) == both
    assert listed("--incident", second) == listed("--since", "1h") == listed("--limit", 1) == both[:1]
    assert say(stream, "quarantine history", "--incident", first).splitlines() == [
        "2020-01-01T00:00:00+00:00  ada\\x1b[2J (verified by proxy), approved by bo",
        "  Redrove with a fix: 40 records fixed",
        f"  incident  {incident}",
        "  note      one\\n\\u202etwo",
        "  fix       level = level / 2.9",
    ]
    assert say(stream, "quarantine history", "--limit", 1).endswith("\n\nAnd 1 earlier decision.\n")
    for unknown, refusal in (("0000aaaa", "no incident"), (f"{incident}.000000", "no episode"), ("x", "is not an")):
        assert refusal in say(stream, "quarantine history", "--incident", unknown, exit_code=2)

    stream.rewrite(RULES.replace("{type: long}", "{type: long, sensitive: true}"))
    for output in ("text", "json"):
        assert "/ 2.9" not in say(stream, "quarantine history", "--format", output)


def test_an_episode_counts_as_accepted_only_by_a_last_accept_that_is_for_good():
    undo, timed = replace(ACCEPT, undo=True), replace(ACCEPT, until_ms=1)
    latest_first = [], [RESUME], [REDRIVE, ACCEPT], [undo, ACCEPT], [ACCEPT, undo], [timed]

    assert [*map(is_accepted_by, latest_first)] == [False, False, True, False, True, False]
