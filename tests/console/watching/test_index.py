"""The index answers as reading every record does, whatever the records, the ledger, the chunks and what has expired."""

from dataclasses import replace
from itertools import pairwise

import pytest
from confluent_kafka import Message
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.console.watching.counting import Census
from gatekeeper.console.watching.holdings import EpisodeHoldings
from gatekeeper.console.watching.index import BLOCK_ROWS, rows_where
from gatekeeper.console.watching.indexing import Indexer
from gatekeeper.console.watching.snapshot import QuarantineFigures, RecordsGone, StoredFacts
from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.quarantine.entries import EVERYTHING, Selection, entries_in
from gatekeeper.quarantine.episode_names import EpisodeFinder
from gatekeeper.quarantine.inspect.tally import MAX_KINDS, QuarantineTally
from gatekeeper.state.episodes import GroupState
from gatekeeper.state.ledger import Ledger, LedgerEntry, Outcome, StoredLedgerPage
from tests.support.finding_header import encode_header
from tests.support.judging import write_contract

DAY_MS = 86_400_000
FACTS = StoredFacts("g", GroupState(), GroupState())
INCIDENTS, FIELDS, REASONS = ["0000000a", "0000000b"], ["x", "y"], [Reason.FAIL_SHARE, Reason.MISSING_FIELD]
KEYS, VALUES = [b"", b"a", b"\xff"], [None, b"junk", b"\0\0\0\0\1", b"\0\0\0\0\2"]
HEADERS = [("h", b""), ("h", b"1"), ("h", b"2"), ("g", b"1")]
GATES_HEADERS = [("gatekeeper.field", b"x"), ("gatekeeper.source", b"t/0/1"), ("gatekeeper.timestamp", b"1")]

partitions, offsets = st.integers(0, 1), st.integers(0, 14)
times_ms = st.sampled_from([0, 1, 2, 70_000, 5 * DAY_MS, 9 * DAY_MS, 2**63 - 1])
holders = st.lists(st.tuples(st.sampled_from(INCIDENTS), st.sampled_from([None, 0, 7])), max_size=2)
records = st.fixed_dictionaries(
    {
        "partition": partitions,
        "offset": offsets,
        "time_ms": times_ms,
        "reason": st.sampled_from(REASONS),
        "field": st.sampled_from([None, *FIELDS]),
        "holders": holders,
        "key": st.sampled_from([None, *KEYS]),
        "value": st.sampled_from(VALUES),
        "headers": st.lists(st.sampled_from([("h", None), *HEADERS]), max_size=2),
    }
)
ledgers = st.lists(st.tuples(st.sampled_from(Outcome), partitions, offsets, st.integers(1, 6)), max_size=3)


def some(values):
    return st.just(frozenset()) | st.frozensets(st.sampled_from(values), max_size=2)


filters = st.one_of(
    st.fixed_dictionaries({name: values})
    for name, values in {
        "since_ms": times_ms | st.just(10**30),
        "until_ms": times_ms,
        "first_offset": offsets,
        "last_offset": offsets | st.just(10**30),
        "reasons": some(REASONS),
        "fields": some(FIELDS),
        "incidents": some(INCIDENTS),
        "keys": some(KEYS),
        "partitions": some([0, 1, 10**30]),
        "schema_ids": some([1, 2, 3]),
        "headers": some(HEADERS + GATES_HEADERS),
    }.items()
)
selections = st.lists(filters, max_size=3).map(lambda own: Selection(**{k: v for one in own for k, v in one.items()}))


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    text = "topic: t\nwindow: {size: 2}\nfields: {x: {type: long}, y: {type: long}}"
    return load_contract(write_contract(tmp_path_factory.mktemp("contract"), text))


def message(at, partition=0, offset=0, time_ms=0, reason=Reason.RULE, field=None, holders=(), headers=(), **body):
    findings = [
        replace(text_only(reason, f"record {at}", field, incident=incident), since_offset=start)
        for incident, start in holders or [(None, None)]
    ]
    texts = {"source": f"t/{partition}/{offset}", "reason": reason, "timestamp": time_ms, "field": field}
    texts |= {"incident": findings[0].incident, "finding": encode_header(findings).decode()}
    added = [(f"gatekeeper.{name}", str(text).encode()) for name, text in texts.items() if text is not None]
    return Message("t.quarantine", partition, at, headers=[*headers, *added], timestamp=(1, at + 1), **body)


def ledger_of(ranges):
    return Ledger(
        StoredLedgerPage.model_validate(vars(LedgerEntry(outcome, "", "")) | {"steps": {partition: [first, count]}})
        for outcome, partition, first, count in ranges
    )


def indexed(contract, drawn, cuts=(), start=0, ledger=()):
    """The figures, and the records that have not expired, in the index's order."""
    entries = entries_in([message(at, **each) for at, each in enumerate(drawn)], {"t": contract.framing})["t"]
    indexer = Indexer(contract)
    for first, stop in pairwise([0, *sorted(cuts), len(entries)]):
        indexer.add(entries[first:stop])
    indexer.expire({0: start, 1: start})
    kept = sorted((each for each in entries if each.offset >= start), key=lambda each: each.partition)

    def fetch(wanted):
        yield [each for each in kept if each.offset in wanted.get(each.partition, ())]

    holdings = EpisodeHoldings(Census(contract, indexer.index, ledger_of(ledger)))
    return QuarantineFigures(holdings, FACTS, 0, indexer.examples, fetch), kept


quarantines = st.tuples(st.lists(records, max_size=14), st.lists(offsets, max_size=2), st.integers(0, 4), ledgers)


@settings(max_examples=150, deadline=None)
@given(quarantines, st.lists(selections, min_size=4, max_size=4), st.booleans(), st.sets(st.integers(0, 3)))
def test_a_search_finds_what_the_selection_matches(contract, quarantine, chosen, waiting, narrowed):
    figures, entries = indexed(contract, *quarantine)
    ledger = figures.holdings.census.ledger
    episodes = frozenset(each for number, each in enumerate(figures.episodes) if number in narrowed)

    for selection in (*chosen, replace(chosen[0], episodes=episodes), replace(EVERYTHING, episodes=episodes)):
        assert rows_where(figures.holdings.matching(selection, waiting=waiting)).tolist() == [
            row
            for row, each in enumerate(entries)
            if selection.matches(each) and not (waiting and ledger.entry(each.source_partition, each.source_offset))
        ]


def counts_in(tallies):
    """Copies of one record may be equally early, so only the place of the example is compared."""
    found = [vars(each) | {"example": None, "sample_spans": None} for each in tallies]
    return sorted(found, key=lambda each: (str(each["incident"]), each["first_ms"], sorted(map(str, each["rules"]))))


@settings(max_examples=100, deadline=None)
@given(quarantines)
def test_counts_and_episodes_are_those_of_a_full_reading(contract, quarantine):
    figures, entries = indexed(contract, *quarantine)
    ledger = figures.holdings.census.ledger
    finder = EpisodeFinder(contract, ledger)
    finder.add(entries)

    expected = finder.episodes(GroupState())
    assert [(each.parts, each.waiting) for each in figures.episodes] == [(one.parts, one.waiting) for one in expected]
    for whole in (None, *figures.episodes):
        counts = QuarantineTally(contract, ledger)
        for entry in filter((whole.selection() if whole else EVERYTHING).matches, entries):
            counts.add([entry])
        assert counts_in(figures.summary(whole).tallies) == counts_in(counts.tallies)
    for whole in figures.episodes:
        assert figures.holdings.rows_of(whole).tolist() == [row for row, one in enumerate(entries) if whole.holds(one)]


@given(ledgers, offsets, offsets)
def test_the_ledger_counts_each_settled_record_once(ranges, start, stop):
    ledger = ledger_of(ranges)

    assert ledger.settled_within(0, range(start, stop)) == sum(bool(ledger.entry(0, at)) for at in range(start, stop))


def test_records_are_found_on_both_sides_of_a_block_and_of_what_has_expired(contract):
    [entry] = entries_in([message(0)], {"t": contract.framing})["t"]
    indexer, marked = Indexer(contract), {**entry.headers, "h": b"1"}
    wanted = [7, 4000, BLOCK_ROWS - 1, BLOCK_ROWS, BLOCK_ROWS + 4095]
    for first in range(0, BLOCK_ROWS + 4096, 4096):
        own = [entry._replace(message=Message(partition=0, offset=at)) for at in range(first, first + 4096)]
        indexer.add(each._replace(headers=marked) if each.offset in wanted else each for each in own)
    before = indexer.index
    indexer.expire({0: 8})

    for index, offsets in ((before, wanted), (indexer.index, wanted[1:])):
        rows = index.rows[index.matching(Selection(headers=frozenset({("h", b"1")})))]
        assert (len(index.blocks), index.places(rows)) == (2, [(0, each) for each in offsets])


def test_kinds_beyond_the_limit_are_counted_by_their_reason_and_forgotten_with_their_records(contract):
    drawn = [{"offset": at, "field": f"f{at}"} for at in range(MAX_KINDS + 9)]

    tallies = indexed(contract, drawn)[0].summary().tallies
    assert (len(tallies), tallies[0].records) == (MAX_KINDS + 1, 9)
    assert len(indexed(contract, drawn, start=MAX_KINDS)[0].holdings.census.index.kinds) == 9


def test_a_record_that_has_gone_is_never_quoted_in_place_of_another(contract):
    holdings = indexed(contract, [{}])[0].holdings

    with pytest.raises(RecordsGone):
        QuarantineFigures(holdings, FACTS, 0, {}, lambda _: iter([]))


def test_numbers_of_every_size_keep_their_values_and_pages_go_from_the_newest(contract):
    numbers = [3, 2**63 - 1, 255, 2**32, 256, 2**32 - 1]
    index = indexed(contract, [{"offset": each, "time_ms": each} for each in numbers], range(6))[
        0
    ].holdings.census.index

    assert index.take("source_offset", index.rows).tolist() == numbers
    assert index.newest(index.matching(Selection(first_offset=255)), 1, 3).tolist() == [3, 4, 5]
