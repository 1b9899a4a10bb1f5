"""From records, episodes and decisions to a summary's problems and their advice, with no broker."""

from dataclasses import asdict, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.figures import Spelled
from gatekeeper.findings.guesses import GuessKind, Rescaled
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.findings.record_kinds import ReadingKind, RuleKind, text_only
from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.findings.window_kinds import TraceKind, WindowKind
from gatekeeper.judge.conversions import CONVERSIONS
from gatekeeper.judge.state import Cause, State
from gatekeeper.judge.verdicts import Ending
from gatekeeper.quarantine.inspect.advice import next_steps
from gatekeeper.quarantine.inspect.summary import summary_of
from gatekeeper.quarantine.inspect.summary_output import summary_json, summary_text
from gatekeeper.quarantine.inspect.tally import MAX_BUCKETS, MAX_KINDS, MAX_LISTED, MAX_RECURRENCES, QuarantineTally
from gatekeeper.quarantine.inspect.viewing import RecordView
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.decisions import Decision, DecisionKind
from gatekeeper.state.episodes import Episode, EpisodeEnd, GroupState
from gatekeeper.state.ledger import Ledger, LedgerEntry, Outcome, StoredLedgerPage
from tests.support.finding_header import encode_header
from tests.support.judging import write_contract
from tests.support.scenes import START_MS, entry

DAY_MS = 86_400_000
KELVIN, FAHRENHEIT = Rescaled(1, 273.15), Rescaled(1.8, 32)
CONTRACT = "topic: t\nfields: {temp: {type: double, min: 0}, n: {type: long, max: 9}}"
POD_2 = Subset(SubsetSource.HEADER, "x-host", "2", Spelled("pod-2"))
NO_STATE = GroupState()


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    return load_contract(write_contract(tmp_path_factory.mktemp("contract"), CONTRACT))


def quarantined_today(offset, *findings, time_ms=START_MS, partition=0):
    """Its detail says nothing, so whatever a test learns comes from `gatekeeper.finding`."""
    header = encode_header(findings)
    return quarantined(offset, findings, time_ms, partition, detail="?", finding=header.decode())


def quarantined_by_the_release(offset, *findings, time_ms=START_MS, partition=0):
    return quarantined(offset, findings, time_ms, partition, detail="; ".join(each.detail for each in findings))


def quarantined(offset, findings, time_ms, partition, **texts):
    texts["incident"] = next((each.incident for each in findings if each.incident), "")
    return entry(offset, time_ms, findings[0].reason, partition, field=findings[0].field, **texts)


@pytest.fixture(params=[quarantined_today, quarantined_by_the_release])
def record(request):
    return request.param


def in_incident(finding, contract):
    return replace(finding, incident=Cause(finding.reason, finding.field).incident_id(contract.name), since_offset=1)


def failing_window(contract, field="temp", conversion=None):
    guess = conversion and GuessKind.RESCALED.guess(conversion)
    return in_incident(WindowKind.FAIL_SHARE.finding(field, failing=9, total=10, limit=0.5, guess=guess), contract)


def counted(contract, entries, chunk=1000):
    counts = QuarantineTally(contract, Ledger())
    for start in range(0, len(entries), chunk):
        counts.add(entries[start : start + chunk])
    return counts


def summarised(contract, entries, state=NO_STATE, decisions=()):
    return summary_of(counted(contract, entries), "gatekeeper.test", state, decisions)


def commands(summary, problem):
    return [
        step.command.split()[2] if " quarantine " in step.command else "accept" for step in next_steps(summary, problem)
    ]


def closed_episode(finding, first_offset, end, **more):
    cause = Cause(finding.reason, finding.field)
    return Episode(0, finding.incident, first_offset, first_offset + 10, cause, Action.QUARANTINE, 0, end=end, **more)


def state_with(*episodes):
    return GroupState.of({0: Checkpoint(1000, State())}, {0: episodes})


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 15 * DAY_MS), st.integers(0, 2), st.booleans()), min_size=1), st.integers(1, 9)
)
def test_counts_do_not_depend_on_how_records_arrive(contract, records, chunk):
    entries = [
        entry(offset, time_ms, partition=partition, **({"incident": "a"} if named else {}))
        for offset, (time_ms, partition, named) in enumerate(records)
    ]

    def facts(counts):
        return sorted(
            (
                t.incident or "",
                t.first_ms,
                t.last_ms,
                t.records,
                sorted(t.offsets.items()),
                sorted(t.timeline.counts.items()),
            )
            for t in counts.tallies
        )

    assert facts(counted(contract, entries, chunk)) == facts(counted(contract, entries[::-1]))


def test_memory_is_bounded_whatever_producers_send(contract):
    entries = [entry(n, n * 3 * DAY_MS, schema_id=n, field=f"f{n}") for n in range(2000)]
    entries[:0] = [entry(n, n * 3 * DAY_MS, incident="a") for n in range(100)]
    tallies = counted(contract, entries).tallies
    assert sum(tally.records for tally in tallies) == 2100
    assert len(tallies) <= MAX_KINDS + MAX_RECURRENCES
    assert max(len(tally.schema_ids) for tally in tallies) == MAX_LISTED
    assert max(len(tally.timeline.counts) for tally in tallies) <= MAX_BUCKETS


def test_an_id_that_comes_back_weeks_later_keeps_its_own_cause_and_command(contract, record):
    first = record(1, failing_window(contract, conversion=KELVIN))
    second = record(2, failing_window(contract, conversion=FAHRENHEIT), time_ms=START_MS + 21 * DAY_MS)

    summary = summarised(contract, [first, second])

    assert len({problem.slug for problem in summary.incidents}) == 2
    assert [each.causes[0].guess.conversion for each in summary.incidents] == [FAHRENHEIT, KELVIN]
    assert [next_steps(summary, each)[0].command.partition(" --since ")[2] for each in summary.incidents] == [
        "2026-01-22T00:00:00.000Z --until 2026-01-22T00:00:00.001Z",
        "2026-01-01T00:00:00.000Z --until 2026-01-01T00:00:00.001Z",
    ]


def test_every_conversion_that_the_gate_can_guess_is_read_back_from_its_records(contract, record):
    for each in CONVERSIONS:
        held = record(1, failing_window(contract, "temp", Rescaled(each.factor, each.offset)))
        found = summarised(contract, [held]).incidents[0].causes[0].guess.conversion
        assert (found.factor, found.offset) == pytest.approx((each.factor, each.offset), rel=1e-6)


def test_stray_bad_values_can_be_released_or_given_up(contract, record):
    summary = summarised(contract, [record(1, text_only(Reason.OUT_OF_RANGE, "temp is -1", "temp"))])

    steps = next_steps(summary, summary.others[0])

    assert [step.command.split()[2] for step in steps] == ["show", "redrive", "dismiss"]


def test_a_missing_field_without_a_guess_is_offered_a_repair_by_its_new_name(contract, record):
    missing = ReadingKind.MISSING_FIELD.finding("temp", holder="the writer's schema")
    summary = summarised(contract, [record(1, replace(missing, incident="0a"))])

    _, repair, release = next_steps(summary, summary.incidents[0])

    assert repair.command == f"{release.command} --fix 'temp = NEW_NAME'"


def test_a_drift_in_many_partitions_gets_one_repair_and_no_guessed_fix(contract, record):
    stepped = in_incident(text_only(Reason.DRIFT, "temp has stepped", "temp"), contract)
    stepped = replace(stepped, guess=GuessKind.OTHER_UNIT.guess(KELVIN, unit="Kelvin"))
    summary = summarised(contract, [record(n + at, stepped, partition=n) for n in range(6) for at in (0, 9)])

    _, repair = next_steps(summary, summary.incidents[0])

    assert repair.command == f"gatekeeper quarantine repair {contract.path} {stepped.incident}"


def test_a_closed_drift_that_may_be_real_is_released_only_one_episode_at_a_time(contract, record):
    stepped = in_incident(text_only(Reason.DRIFT, "temp has stepped", "temp"), contract)
    episodes = [closed_episode(stepped, first, EpisodeEnd(Ending.RECOVERED)) for first in (1, 100)]
    held = [record(1, stepped), record(100, replace(stepped, since_offset=100))]

    forgotten, one, both = (summarised(contract, held, state_with(*episodes[:count])) for count in range(3))

    assert next_steps(forgotten, forgotten.incidents[0])[-1].command.endswith(f"{stepped.incident} --force")
    assert next_steps(one, one.incidents[0])[-1].command == f"gatekeeper accept {contract.path} {episodes[0].name}"
    assert commands(both, both.incidents[0]) == ["show", "repair"]


def test_no_accept_is_offered_that_would_be_refused_as_a_change_of_unit(contract):
    stepped = in_incident(text_only(Reason.DRIFT, "temp has stepped", "temp"), contract)
    guessed = replace(stepped, guess=GuessKind.RESCALED.guess(Rescaled(100)))
    episode = closed_episode(stepped, 1, EpisodeEnd(Ending.RECOVERED), last_finding=guessed)

    summary = summarised(contract, [quarantined_today(1, stepped)], state_with(episode))

    assert commands(summary, summary.incidents[0]) == ["show", "repair"]


@pytest.mark.parametrize("chunk", [1, 9])
@pytest.mark.parametrize(("repaired", "quoted"), [((), 0), ((1, 1), 1), ((1, 100), 0)])
def test_what_was_found_is_told_of_the_earliest_record_that_waits(contract, repaired, quoted, chunk):
    found = [failing_window(contract, conversion=KELVIN), failing_window(contract, conversion=FAHRENHEIT)]
    entry = asdict(LedgerEntry(Outcome.FIXED, "ada", "2026-01-01T00:00:00+00:00"))
    counts = QuarantineTally(contract, Ledger([StoredLedgerPage.model_validate(entry | {"steps": {0: [*repaired]}})]))
    held = [quarantined_today(1, found[0]), quarantined_today(100, found[1])]
    for start in range(0, len(held), chunk):
        counts.add(held[start : start + chunk])

    [problem] = summary_of(counts, "gatekeeper.test", NO_STATE).incidents

    assert problem.finding.guess == found[quoted].guess


def test_no_repair_is_offered_where_only_lost_values_are_held(contract):
    zeros = replace(failing_window(contract), guess=GuessKind.STUCK.guess(value=0))
    own = text_only(Reason.OUT_OF_RANGE, "temp is 0", "temp")
    holds = {
        "with good records": [quarantined_today(1, own, zeros), quarantined_today(2, zeros)],
        "each broke a rule": [quarantined_today(1, own, zeros)],
        "traced": [
            quarantined_today(1, in_incident(TraceKind.ZERO.finding("temp", count=9, guess=zeros.guess), contract))
        ],
        "of one producer": [quarantined_today(1, replace(zeros, subset=POD_2))],
    }

    summaries = {name: summarised(contract, held) for name, held in holds.items()}

    assert {name: commands(each, each.incidents[0]) for name, each in summaries.items()} == {
        "with good records": ["show", "repair", "redrive"],
        "each broke a rule": ["show", "redrive", "dismiss"],
        "traced": ["show", "redrive", "dismiss"],
        "of one producer": ["show", "redrive", "dismiss"],
    }


def test_a_sender_is_named_only_if_it_sent_all_the_counted_records(contract):
    found, ended = replace(failing_window(contract), subset=POD_2, onset_offset=0), EpisodeEnd(Ending.RECOVERED)
    own = closed_episode(found, 1, ended, records=3, subset=POD_2, first_finding=found, first_record_ms=START_MS)
    other = replace(own, first_offset=2, records=1, subset=replace(POD_2, digest="3", value=Spelled("pod-3")))
    held = [quarantined_today(offset, found) for offset in (1, 3, 4)]
    more = [*held, quarantined_today(5, replace(found, subset=other.subset, since_offset=2))]

    alone = summary_text(summarised(contract, held, state_with(own)))
    both = summary_text(summarised(contract, more, state_with(own, other)))
    forgotten = summary_text(summarised(contract, more, state_with(own)))

    assert "  sent by       all 3 came from x-host=pod-2\n  onset         offset 0 in partition 0, before" in alone
    assert "gatekeeper quarantine escaped" in alone
    assert "came from" not in both + forgotten
    assert "only from" not in both
    assert (
        f"  episodes      {own.name} (closed): 3 records from x-host=pod-2, since 2026-01-01T00:00:00Z\n"
        f"                {other.name} (closed): 1 record from x-host=pod-3, since 2026-01-01T00:00:00Z\n"
    ) in both


def test_the_id_of_a_second_incident_leads_to_the_one_that_its_records_name(contract, record):
    second = failing_window(contract, "n")
    summary = summarised(contract, [record(1, failing_window(contract), second)])

    assert summary.find(second.incident) is summary.incidents[0]
    assert summary.find("ffffffff") is None


def test_a_second_incident_without_a_guess_is_found_though_it_ended_first(contract, record):
    first, second = failing_window(contract), failing_window(contract, "n")

    summary = summarised(contract, [record(1, first, second), record(2, first)])

    assert summary.find(second.incident) is summary.incidents[0]


def test_a_guess_counts_for_all_its_records_however_their_values_differ(contract, record):
    window, guess = failing_window(contract, "n", KELVIN), GuessKind.FINER_TIME_UNIT.guess(times=1000)
    own = [RuleKind.IMPLAUSIBLE_TIME.finding("temp", value=value, guess=guess) for value in range(200)]
    entries = [record(offset, found, window) for offset, found in enumerate(own)]

    summary = summarised(contract, entries + [record(offset, window) for offset in range(200, 400)])

    assert [each.field for each in summary.incidents[0].causes] == ["n", "temp"]
    assert set(summary.incidents[0].tally.causes.values()) == {200, 400}


def test_a_field_that_was_marked_sensitive_since_keeps_its_values_out_of_a_summary(contract, record, tmp_path):
    marked = load_contract(write_contract(tmp_path, CONTRACT.replace("min: 0", "sensitive: true")))
    stuck = WindowKind.STUCK.finding("temp", value=4711, total=50, guess=GuessKind.STUCK.guess(value=4711))
    held = [record(1, in_incident(stuck, contract))]

    assert summary_text(summarised(contract, held)).count("stuck at 4711") == 2
    assert summary_text(summarised(marked, held)).count("stuck at a sensitive value") == 2


def test_a_masked_detail_says_how_many_findings_it_leaves_out(contract):
    held = quarantined_today(1, *[RuleKind.NULL_VALUE.finding("temp")] * 60)

    view = RecordView(held, contract, None, (), {}, None, None, masked=True, decision=None)

    *shown, last = view.as_json()["detail"].split("; ")
    assert last == f"and {60 - len(shown)} more"


def test_an_episode_gives_the_finding_and_the_cause_that_a_header_had_no_room_for(contract):
    window = failing_window(contract, conversion=KELVIN)
    own = text_only(Reason.OUT_OF_RANGE, "temp is " + "9" * 300, "temp")
    held = quarantined_today(5, *[own] * 12, window)
    episode = closed_episode(window, 1, EpisodeEnd(Ending.RECOVERED), first_finding=window)

    summary = summarised(contract, [held], state_with(episode))

    assert window not in held.findings(contract).findings
    assert (str(summary.incidents[0].broken), summary.incidents[0].finding) == ("fail_share temp", window)
    assert summary.incidents[0].causes[0].guess.conversion == KELVIN


def test_a_problem_tells_how_each_episode_of_its_records_ended(contract, record):
    window, recovered = failing_window(contract), EpisodeEnd(Ending.RECOVERED)
    ends = {0: recovered, 100: recovered, 200: EpisodeEnd(Ending.ACCEPTED, "ada", "c", START_MS), 300: recovered}
    episodes = [closed_episode(window, first, end, records=10, updated_ms=START_MS) for first, end in ends.items()]

    summary = summarised(contract, [record(at, window) for at in (105, 205, 305)], state_with(*episodes))

    ended = "its rule passed again (2 episodes), accepted by ada until 2026-01-01T00:00:00Z (1 episode)"
    assert f"\n  ended         {ended}\n" in summary_text(summary)
    listed = summary_json(summary)["incidents"][0]["episodes"]
    assert [(each["first_offset"], each["ended"], each["accepted_by"]) for each in listed] == [
        (100, "recovered", None),
        (200, "accepted", "ada"),
        (300, "recovered", None),
    ]


def test_a_later_accept_does_not_hide_an_earlier_one(contract):
    first = Decision("a", DecisionKind.ACCEPT, "ada", "2026-01-01T00:00:00+00:00", "a new tariff", field="temp")
    second = replace(first, id="b", by="bob", at="2026-01-02T00:00:00+00:00", note="", undo=True)

    summary = summarised(contract, [], decisions=[first, second])

    assert summary_text(summary).endswith(
        "Decisions, the latest first\n"
        "  2026-01-02T00:00:00+00:00  bob  Undid the acceptance of temp\n"
        "  2026-01-01T00:00:00+00:00  ada  Accepted the drift of temp: a new tariff"
    )
    assert [each["by"] for each in summary_json(summary)["decisions"]] == ["bob", "ada"]
