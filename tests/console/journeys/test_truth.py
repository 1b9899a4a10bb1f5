"""An open page tells the truth about a gate that dies or halts, a broker that stops, and records that expire."""

import re

import pytest
from confluent_kafka import OFFSET_END, TopicPartition

from tests.console.journeys.consoles import ConsoleProcess
from tests.console.journeys.topics import HALTING_RULES
from tests.support.on_call import judge, rows_read
from tests.support.stream import LEVEL_RULES, readings

RAW_ERROR = re.compile(
    r"Kafka(Error|Exception)|\b_[A-Z]{3,}|code=|Local: |Broker: |Errno|Traceback|rdkafka|ms in state"
)


@pytest.fixture(scope="module")
def topics(guarded):
    return {
        "dying": guarded("dying").create(),
        "halting": guarded("halting").create(HALTING_RULES),
        "expiring": guarded("expiring").create(f"{LEVEL_RULES}window: {{size: 10}}\n"),
        "cut-off": guarded("cut-off").hold(10),
    }


@pytest.fixture(scope="module")
def console(topics, provider):
    with ConsoleProcess([*topics.values()], provider=provider) as running:
        yield running


def test_a_dead_gate_and_a_wrong_group_show_nothing_green(topics, console, person, newcomer):
    dying = topics["dying"]
    dying.send(readings([50] * 10))
    with dying.start("-X", "session.timeout.ms=6000") as gate:
        dying.await_verdicts(gate, 10)
        pages = own, first = person("vera").visit(f"{console.url}/dying"), person("ben").visit(f"{console.url}/")
        for page in pages:
            page.wait_for(lambda page=page: "running" in page.green, "a running gate to be green")

        with ConsoleProcess([dying], "--group", "mistyped") as mistaken:
            reader = newcomer().visit(f"{mistaken.url}/")
            reader.wait_to_read("Is --group right?", "#gate")
            assert (reader.texts("#gate .badge"), reader.green) == (["unknown"], [])
            assert reader.text("h1") == "It is not known whether journeys.dying is being judged"
            reader.save_pictures("wrong-group")

    dying.send(readings([500] * 5000, first_id=10))

    own.wait_for_gate("not running")
    own.wait_to_read("5,000 records lie unread", "#gate")
    first.wait_to_read("5,000 records lie unread", "#contract-dying")
    first.wait_to_read("not running", "#contract-dying")
    assert own.text("h1") == "No gate is judging journeys.dying"
    assert re.search(r"As of \d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC", own.text("#gate"))
    own.save_pictures("dead-gate")
    for page in pages:
        assert (page.green, page.loads) == ([], 1)
        page.show_as(390, dark=True)
        assert page.green == []


def test_a_halt_is_resumed_from_its_page(topics, console, person):
    halting = topics["halting"]
    halting.send(readings([1, 2, 500, 4]))
    with halting.start() as gate:
        asha = person("asha").visit(f"{console.url}/halting")
        asha.wait_for_gate("halted")
        assert asha.green == []

        asha.click("Plan to resume")
        asha.settle().submit("the meter was being tested")
        asha.wait_for_job("done")

        asha.wait_for_gate("running")
        halting.await_verdicts(gate, 4)
    assert [row["level"] for row in rows_read(halting)] == [1, 2, 4]
    assert [(each["what"], each["by"], each["identity"]) for each in halting.decisions()] == [
        ("Resumed partition 0 at offset 2", "asha@example.com", "verified")
    ]


def test_records_that_expire_are_not_taken_for_settled_and_void_their_plan(topics, console, person):
    expiring = topics["expiring"]
    expiring.send(readings([500] * 20 + [50] * 100))
    judge(expiring)
    vera = person("vera").visit(f"{console.url}/expiring")
    vera.wait_to_read("records wait", "#incidents .badge")
    vera.follow("#incidents .headline")
    assert vera.figures["Of those, waiting"] == "20"
    asha = person("asha").plan(f"{console.url}/expiring/actions/new?kind=dismiss")

    everything = TopicPartition(f"{expiring.topic}.quarantine", 0, OFFSET_END)
    [deleted] = expiring.kafka.admin.delete_records([everything]).values()
    deleted.result(60)

    vera.wait_for(lambda: vera.figures.get("Expired while waiting") == "20")
    assert (vera.texts("#cause .badge"), vera.loads) == (["expired"], 1)
    vera.save_pictures("expired")
    assert "20 records left the quarantine" in vera.visit(f"{console.url}/expiring").text("#expired")
    assert vera.visit(f"{console.url}/expiring/records/0/0").status == 404
    asha.submit("too late")
    asha.wait_for_job("plan changed")
    assert expiring.decisions() == []


def test_pages_say_in_plain_words_that_the_broker_has_stopped_and_recover_when_it_returns(topics, console, person):
    topic, home = topics["cut-off"], f"{console.url}/cut-off"
    with topic.start():
        vera, asha = person("vera").visit(home), person("asha").plan(f"{home}/actions/new?kind=dismiss&offsets=0..3")
        [incident] = vera.each(".rows .headline", "e.href")
        vera.wait_for(lambda: vera.green)
        reader = person("ben").visit(home)

        topic.kafka.stop()
        try:
            vera.wait_for_gate("unknown")
            assert vera.green == []
            asha.submit("asked for during the outage")
            paths = "/records?key=meter-1", "/records/0/1", "/history", "/actions"
            for number, url in enumerate((f"{console.url}/", incident, *(home + path for path in paths), asha.url)):
                reader.open(url)
                reader.save_pictures(f"no-broker-{number}")
                assert reader.status in (200, 503), url
                assert (RAW_ERROR.findall(reader.text()), reader.green) == ([], []), url
                assert "unknown" in reader.texts(".badge"), url
            assert RAW_ERROR.findall(vera.text() + asha.text()) == []
        finally:
            topic.kafka.start()

        asha.wait_for_job("done")
        vera.wait_for(lambda: vera.figures["Waiting"] == "6" and vera.green and not vera.texts("#notice, #stale"))
    assert (vera.loads, asha.loads) == (1, 1)
    assert [each["outcomes"] for each in topic.decisions()] == [{"dismissed": 4}]
