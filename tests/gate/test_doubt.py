"""A live partition waits for evidence on records that look faulty: how long, how seldom, and with what verdicts."""

from bisect import bisect_right

import polars as pl
import pytest

import gatekeeper
from gatekeeper.contract.profile import profile_text
from tests.judge.tracing.tills import ROW, changed_rows, clean, learned_once, spoiled
from tests.support.judging import logical, record
from tests.support.stream import offsets, source_offset
from tests.support.topics import headers_of

LINE = record(
    "Line",
    at=logical("long", "timestamp-micros"),
    host="string",
    store="string",
    currency="string",
    price="double",
    weight=["null", "long"],
)
OTHER_SCHEMA = LINE | {"doc": "another id"}
MAX_WAIT_S, MAX_DOUBT_S = 1, 10
SLACK_S = 0.3
"""A turn's poll takes up to 0.2 s of the fake time."""
CALM = 230
"""So many clean records come first. The window has 100."""
POD = pl.col("host") == clean()["host"][CALM]
CENTS = {"price": (pl.col("price") * 100).round(2)}
FAULTY = spoiled(clean(600), CALM, 600, POD, **CENTS)
"""The first record after the calm is faulty, and so are the later ones of its pod."""


class Tills:
    """A topic with the learned contract, whose time passes only as its gates poll."""

    def __init__(self, guarded):
        self.guarded = guarded

    def create(self, window=f"max_doubt: {MAX_DOUBT_S}s", partitions=1):
        guarded, learned = self.guarded, learned_once()
        text = learned.text.replace("topic: stations", f"topic: {guarded.topic}")
        assert "max_doubt: 10s" in text
        guarded.contract.write_text(text.replace("max_doubt: 10s", window))
        (guarded.contract.parent / "stations.profile.json").write_text(profile_text(learned.profile))
        guarded.create_source(partitions)
        return self

    def start_calm(self):
        self.send(clean(CALM))
        gate = self.guarded.start()
        self.guarded.until(lambda: gate.verdicts == CALM)
        return gate

    def send(self, rows, schema=LINE, partition=0):
        self.guarded.send(rows.to_dicts(), schema, partition=partition)

    def run_for(self, seconds):
        """Returns how many turns that took."""
        end, turns = self.guarded.time.now + seconds, 0
        while self.guarded.time.now < end:
            self.guarded.turn()
            turns += 1
            assert turns < 1000 * seconds, "the gate turns without waiting"
        return turns

    def delays_s(self, gate, rows, records_per_s):
        """Send the rows live, once a second. Returns how long each waited for its verdict."""
        sent_at, judged, time, earlier = [], [], self.guarded.time, gate.verdicts
        for second in range(rows.height // records_per_s + MAX_WAIT_S + MAX_DOUBT_S + 1):
            if (batch := rows.slice(second * records_per_s, records_per_s)).height:
                self.send(batch)
            sent_at += [time.now] * batch.height
            end = time.now + 1
            while time.now < end:
                self.guarded.turn()
                judged.append((self.guarded.committed(self.guarded.group) - earlier, time.now))
        counts = [count for count, _ in judged]
        return [judged[bisect_right(counts, row)][1] - at for row, at in enumerate(sent_at)]


@pytest.fixture
def tills(in_memory):
    return Tills(in_memory)


def waited(delays_s):
    return sum(delay > MAX_WAIT_S + SLACK_S for delay in delays_s)


def test_a_record_that_looks_faulty_waits_and_is_held_once_more_like_it_come(tills, in_memory):
    gate = tills.create().start_calm()

    tills.send(FAULTY[CALM : CALM + 1])
    tills.run_for(MAX_WAIT_S + MAX_DOUBT_S / 2)
    assert gate.verdicts == CALM
    tills.send(FAULTY[CALM + 1 : CALM + 60])
    tills.run_for(MAX_WAIT_S + SLACK_S)

    assert gate.verdicts == CALM + 60
    assert offsets(in_memory.quarantined()) == changed_rows(FAULTY[: CALM + 60])


def test_without_max_doubt_nothing_waits_and_that_record_gets_through(tills, in_memory):
    gate = tills.create(window="max_wait: 1s").start_calm()

    tills.send(FAULTY[CALM : CALM + 1])
    tills.run_for(MAX_WAIT_S + SLACK_S)

    assert offsets(in_memory.validated()) == list(range(CALM + 1))
    assert waited(tills.delays_s(gate, FAULTY[CALM + 1 : CALM + 101], records_per_s=5)) == 0


def test_a_doubt_ends_at_its_deadline_and_other_partitions_flow_meanwhile(tills, in_memory):
    gate = tills.create(partitions=2).start_calm()

    tills.send(FAULTY[CALM : CALM + 1])
    tills.run_for(5)
    tills.send(clean(20), partition=1)
    tills.run_for(MAX_WAIT_S + SLACK_S)
    assert (in_memory.committed(in_memory.group), gate.verdicts) == (CALM, CALM + 20)
    tills.run_for(MAX_DOUBT_S - 5 - 3 * SLACK_S)
    assert gate.verdicts == CALM + 20
    tills.run_for(3 * SLACK_S)

    assert (gate.verdicts, in_memory.quarantined()) == (CALM + 21, [])


def test_records_that_trickle_in_during_a_doubt_do_not_put_off_its_deadline(tills):
    gate = tills.create().start_calm()
    # They are of other pods, and so say nothing about the record in doubt.
    rows = pl.concat([FAULTY[CALM : CALM + 1], FAULTY[CALM + 1 :].filter(~POD).head(20)])

    delays_s = tills.delays_s(gate, rows, records_per_s=1)

    assert max(delays_s) == delays_s[0] == pytest.approx(MAX_WAIT_S + MAX_DOUBT_S, abs=SLACK_S)


def test_clean_records_do_not_wait(tills, in_memory):
    gate = tills.create().start_calm()

    delays_s = tills.delays_s(gate, clean(CALM + 1000)[CALM:], records_per_s=20)

    assert (waited(delays_s), in_memory.quarantined()) == (0, [])


@pytest.mark.slow
def test_doubts_that_come_to_nothing_delay_under_one_record_in_a_hundred_once_the_first_credit_is_spent(tills):
    gate = tills.create().start_calm()
    # Each outlier is the last record of its second, and too far from the one before to make a fault with it.
    # A wrong sign is cleared by the next second's records, where a wild size waits for its store's next one.
    rows = spoiled(clean(4030), CALM, 4030, (ROW - CALM) % 100 == 9, price=-pl.col("price"))[CALM:]

    delays_s = tills.delays_s(gate, rows, records_per_s=10)

    assert not gate.logs("incident_opened")
    later = delays_s[1000:]
    assert 0 < waited(later) < 0.01 * len(later)


CURRENCY = pl.col("currency")


@pytest.mark.parametrize(
    "change", [{"price": pl.lit(0)}, {"currency": CURRENCY.replace("EUR", "eur")}], ids=["zero", "respelt code"]
)
def test_the_first_record_of_a_fault_waits_though_it_is_too_little_for_the_screen(tills, in_memory, change):
    first = CALM + clean()[CALM:]["currency"].index_of("EUR")
    rows = spoiled(clean(600), first, 600, **change)
    gate = tills.create().start_calm()

    tills.send(rows[CALM : first + 1])
    tills.run_for(MAX_WAIT_S + 1)
    tills.delays_s(gate, rows[first + 1 : first + 81], records_per_s=10)

    assert offsets(in_memory.quarantined()) == changed_rows(rows[: first + 81])


@pytest.mark.slow
def test_a_harmless_new_code_leaves_the_credit_for_the_fault_that_follows(tills, in_memory):
    gate, first = tills.create().start_calm(), CALM + 309
    rows = spoiled(clean(first + 61), CALM, first, (ROW % 4 == 0) & (CURRENCY == "EUR"), currency=pl.lit("CZK"))
    rows = rows.with_columns(pl.when(first <= ROW).then(CENTS["price"]).otherwise("price").alias("price"))

    delays_s = tills.delays_s(gate, rows[CALM:], records_per_s=10)

    assert waited(delays_s[:300]) == 0
    assert offsets(in_memory.quarantined()) == list(range(first, first + 61))


def test_a_run_until_the_end_does_not_wait_on_a_doubt(tills, in_memory):
    tills.create().send(FAULTY[: CALM + 1])
    gate = in_memory.start(until_end=True)
    in_memory.until(lambda: gate.verdicts)

    tills.run_for(MAX_WAIT_S)

    assert (gate.gate.has_caught_up, gate.verdicts) == (True, CALM + 1)


@pytest.mark.slow
def test_a_backlog_in_small_polls_with_restarts_in_mid_incident_gets_the_verdicts_of_check(tills, in_memory):
    rows = spoiled(clean(2500), 297, 1430, POD, **CENTS)
    rows = spoiled(rows, 1099, 1750, weight=pl.lit(None))
    tills.create().send(rows)
    in_memory.kafka.most_per_fetch = 9  # the gate goes on polling after a full poll, and its first takes 10

    for verdicts in (400, 700):
        gate = in_memory.start()
        in_memory.until(lambda gate=gate, verdicts=verdicts: gate.verdicts >= verdicts)
        assert gate.metric("open_incidents")
        in_memory.stop(gate)
    assert in_memory.committed(in_memory.group) < 1430
    in_memory.run()

    expected = gatekeeper.check(in_memory.contract, rows).quarantined
    held = [(rows["at"][source_offset(one)], headers_of(one)["gatekeeper.field"]) for one in in_memory.quarantined()]
    assert held == expected.select("at", "gatekeeper_field").rows()
    assert {field for _, field in held} == {"price", "weight"}
    assert sorted(offsets(in_memory.validated() + in_memory.quarantined())) == list(range(rows.height))


@pytest.mark.parametrize("known", [300, 305, 340], ids=["at the end", "just after it", "past the first look ahead"])
def test_an_unanswered_schema_after_a_windows_end_neither_spins_nor_hastens_a_verdict(tills, in_memory, known):
    """The window's last record looks faulty, and the records behind the schema are evidence on it."""
    pod = pl.col("host") == clean()["host"][299]
    rows = spoiled(spoiled(clean(900), 299, 300, **CENTS), known, 900, pod, **CENTS)
    wanted = f"/schemas/ids/{in_memory.schema_id(OTHER_SCHEMA)}"
    in_memory.registry.hang(only=lambda _, target: target.partition("?")[0] == wanted)
    tills.create().send(clean(100))
    gate = in_memory.start()
    in_memory.until(lambda: gate.verdicts == 100)

    tills.send(rows[100:known])
    tills.send(rows[known:], OTHER_SCHEMA)
    tills.run_for(1)
    batches = gate.metric("batch_seconds_count")
    tills.run_for(MAX_WAIT_S + MAX_DOUBT_S + 1)
    assert gate.metric("batch_seconds_count") == batches
    assert gate.verdicts == 200
    in_memory.registry.heal()
    in_memory.until(lambda: gate.verdicts == rows.height)

    expected = gatekeeper.check(in_memory.contract, rows).quarantined["at"]
    assert rows["at"].gather(offsets(in_memory.quarantined())).to_list() == expected.to_list()
