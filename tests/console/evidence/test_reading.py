"""The evidence of an episode that a real gate held, while its topics grow and expire."""

import io
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import polars as pl
import pytest
from confluent_kafka import TopicPartition

from gatekeeper.cli.main import main
from gatekeeper.console.evidence.cache import EvidenceCache
from gatekeeper.console.evidence.escapes import escape_view
from gatekeeper.console.evidence.extent import ProblemExtent
from gatekeeper.console.evidence.reading import EvidenceReader
from gatekeeper.console.evidence.stream_sample import StreamSampler
from gatekeeper.contract.loader import load_contract
from gatekeeper.findings.subset import SubsetSource
from gatekeeper.judge.subsets import Divider
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.monitoring.logs import make_logger
from gatekeeper.quarantine.entries import open_reader
from gatekeeper.quarantine.inspect.summary import summarise
from gatekeeper.quarantine.inspect.viewing import Audience, RecordViewer
from tests.servers.registry import FaultyRegistry
from tests.support.fares import RIDE, create, in_paise, rides, send_judged, spoilt
from tests.support.on_call import ask, connection_of, say
from tests.support.stream import Stream, offsets

POD_2 = [number for number in range(1500, 2500) if number // 2 % 4 == 2]


class Onlooker:
    """What a console's watch is to the evidence."""

    def __init__(self, stream):
        self.contract, self.group, self.connection = load_contract(stream.contract), stream.group, connection_of(stream)
        self.registry = Registry.of(self.contract, self.connection, self.group)

    def reader(self):
        return open_reader(self.connection, self.group)

    def snapshot(self):
        return SimpleNamespace(spans_of=lambda _: {})

    def summary(self):
        with self.reader() as reader:
            return summarise(reader, self.contract, self.group)

    def evidence(self, summary):
        with self.reader() as reader:
            return EvidenceReader(reader, self.registry, summary).evidence(summary.incidents[0])

    def rows(self, summary):
        viewer = RecordViewer(self.contract, self.registry, summary.ledger, Audience.OPERATOR)
        with self.reader() as reader:
            extent = ProblemExtent.of(summary.incidents[0])
            return StreamSampler(reader, viewer).sample(self.contract.fields[-1], extent).rows


def expire(stream, suffix, before):
    place = TopicPartition(stream.topic + suffix, 0, before)
    stream.kafka.admin.delete_records([place])[place].result()


@pytest.fixture(scope="module")
def own_registry():
    """Other tests count on the ids in the one that lasts."""
    with FaultyRegistry() as server:
        yield server


@pytest.fixture(scope="module")
def pods(kafka, own_registry, tmp_path_factory):
    """One producer of four sends twelve times its fares, and the first few of those pass."""
    stream = Stream(kafka, own_registry, None, "evidence.pods", tmp_path_factory.mktemp("pods"))
    history = stream.folder / "history.csv"
    pl.DataFrame(rides(4000)).drop("id").write_csv(history)
    create(stream, partitions=2).contract.unlink()
    with pytest.raises(SystemExit, match="0"):
        main(["learn", str(history), "-o", str(stream.contract), "--topic", stream.topic, "--window", "150"])
    stream.contract.write_text(stream.contract.read_text() + "producer: {header: x-host}\n")
    sent = spoilt(rides(3600), POD_2, fare=lambda fare: fare * 12)
    for part in (sent[:1510], sent[1510:]):
        send_judged(stream, part, partitions=2, headers=lambda row: [("x-host", b"pod-%d" % (row["id"] // 2 % 4))])
    return stream


def test_the_sample_has_each_records_own_verdict_and_sender(pods):
    watch = Onlooker(pods)

    rows = watch.rows(watch.summary()).with_columns(id=2 * pl.col("offset") + pl.col("partition"))

    held = {2 * offset + one.partition() for one in pods.quarantined() for offset in offsets([one])}
    assert rows.height == 3600
    assert set(rows.filter(verdict="bad")["id"]) == held < set(POD_2)
    assert set(rows["verdict"]) == {"good", "bad"}
    assert rows["member"].equals(rows["id"] // 2 % 4 == 2)


def test_what_escaped_is_what_the_command_finds_unless_that_takes_too_much_memory(pods):
    watch = Onlooker(pods)
    [whole] = watch.summary().incidents[0].origin.wholes
    [told] = ask(pods, "quarantine escaped", whole.name, exit_code=1)["episodes"]

    with EvidenceCache(make_logger(io.StringIO(), str, as_json=True)) as cache:
        view = cache.escaped(watch, whole, 60)
    refused = escape_view(watch.connection, watch.contract, watch.group, whole, {}, most_bytes=2**20)

    assert (view.records, view.compared, view.marked) == (told["records"], told["compared"], 0)
    assert [(each.partition, each.places[0]) for each in view.partitions] == [
        (each["partition"], (pods.topic, ", ".join(str(first) for first, _ in each["source_offsets"])))
        for each in told["partitions"]
    ]
    assert (refused.records, "quarantine escaped works it out" in refused.obstacle) == (0, True)


def test_on_a_small_phone_no_words_of_the_chart_collide_or_leave_it(pods, browser, tmp_path):
    file = tmp_path / "report.html"
    say(pods, "quarantine report", "-o", file)

    browser.open(file.as_uri(), 320)

    box = "(box => [box.left, box.right, box.top, box.bottom])(e.getBoundingClientRect())"
    [figure], words = browser.each(".course", box), browser.each(".course text", box)
    assert browser.texts(".course .legend b") == ["x-host=pod-2", "The rest"]
    assert browser.texts(".course .flags text") == ["Onset", "First held", "End"]
    assert browser.each(".course .plot", "e.querySelectorAll('path.bad').length") == [1, 0]
    assert all(figure[0] - 1 <= left and right <= figure[1] + 1 for left, right, _, _ in words)
    assert not [
        (one, other)
        for at, one in enumerate(words)
        for other in words[:at]
        if one[0] < other[1] and other[0] < one[1] and one[2] + 1 < other[3] and other[2] + 1 < one[3]
    ]
    assert "The contract names no consumers" in browser.texts("[id$=consumers]")[0]
    assert browser.complaints == []


def test_expired_records_come_from_the_other_topics_and_at_last_are_said_to_be_gone(stream):
    send_judged(create(stream), in_paise(rides(1500), range(600, 900)))
    watch = Onlooker(stream)
    summary = watch.summary()
    whole = watch.rows(summary)

    expire(stream, "", 700)
    without_source = watch.rows(summary)
    expire(stream, ".quarantine", 200)
    without_both = watch.rows(summary)
    for suffix in ("", ".quarantine"):
        expire(stream, suffix, -1)
    gone = watch.evidence(summary)

    assert whole.height == 1500
    assert without_source.equals(whole)
    assert without_both.filter(verdict="unjudged")["offset"].to_list() == [*range(700, 800)]
    assert without_both.filter(verdict="good").equals(whole.filter(verdict="good"))
    assert (gone.samples, gone.course) == ([], None)
    assert gone.notes[0] == "Its records have expired from the quarantine, so none can be shown."


def test_a_long_open_episode_is_sampled_up_to_the_records_that_no_gate_has_judged(stream):
    rows = in_paise(rides(400), range(200, 400))
    good, bad = (stream.encode(part, RIDE) for part in (rows[:200], rows[200:]))
    create(stream).send_raw(good * 30 + bad * 50)
    send_judged(stream, [])
    stream.send_raw(bad * 10)
    watch = Onlooker(stream)

    found = watch.rows(watch.summary())

    truth = ["good" if offset < 6000 else "bad" if offset < 16_000 else "unjudged" for offset in found["offset"]]
    assert found["verdict"].to_list() == truth
    assert (found["offset"].min(), found["offset"].max()) == (0, 17_999)
    assert 3000 < found.height < 7500


def test_a_sample_has_its_new_status_at_once_and_a_registrys_words_stay_in_the_log(stream):
    send_judged(create(stream), in_paise(rides(400), range(200, 300)))
    watch, logged = Onlooker(stream), io.StringIO()
    before = watch.summary()
    ask(stream, "quarantine dismiss", "--incident", before.incidents[0].incident, "--note", "test", "--apply")

    with EvidenceCache(make_logger(logged, str, as_json=True)) as cache:
        found = [cache.evidence(watch, each, each.incidents[0], 60) for each in (before, watch.summary())]
        stream.registry.fail(503)
        later = Onlooker(stream)
        with closing(later.registry):
            failed = cache.evidence(later, replace(before, contract=later.contract), before.incidents[0], 60)

    assert [{view.status for view in each.samples} for each in found] == [{"waiting"}, {"dismissed"}]
    assert found[0].course is found[1].course
    assert failed.notes == [f"Records and schemas cannot be shown, because {failed.failures[0].plain}."]
    assert failed.failures[0].message in logged.getvalue()


def test_neither_a_sensitive_field_nor_a_subset_by_one_is_drawn(pods):
    watch = Onlooker(pods)
    summary = watch.summary()

    def evidence_with_sensitive(name, subset):
        fields = [
            replace(one, column=replace(one.column, sensitive=one.name == name)) for one in summary.contract.fields
        ]
        problem = summary.incidents[0]
        [whole] = problem.origin.wholes
        parts = tuple(replace(part, subset=subset) for part in whole.parts)
        problem = replace(problem, origin=replace(problem.origin, wholes=(replace(whole, parts=parts),)))
        contract = replace(summary.contract, fields=tuple(fields))
        return watch.evidence(replace(summary, contract=contract, incidents=[problem]))

    tura = Divider(SubsetSource.FIELD, "city").subset("Tura", shown=True)
    of_field, of_subset, of_none = (evidence_with_sensitive(name, tura) for name in ("fare", "city", None))

    assert (of_field.course, of_field.distributions) == (None, [])
    assert [panel.lane for panel in of_none.course.panels] == ["city=Tura", "The rest"]
    assert [panel.lane for panel in of_subset.course.panels] == [None]
    assert "Tura" not in repr([of_subset.course, of_subset.distributions])
