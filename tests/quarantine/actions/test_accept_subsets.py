"""Marks and `accept` on real Kafka, where several stores' episodes of one id are open in a partition."""

import random
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from gatekeeper.cli.main import main
from tests.support.judging import record
from tests.support.on_call import ask, say
from tests.support.stream import source_offset
from tests.support.topics import headers_of

SALE = record("Sale", store="string", price="double")
USUAL = {"north": 100, "south": 120, "east": 150} | {f"mall {number}": 100 + 4 * number for number in range(27)}
RULES = """
window: {size: 200}
fields:
  store: {type: string}
  price: {type: double, drift: {by: store, on_fail: %s}}
"""


class Stores:
    def __init__(self, stream, on_fail):
        self.stream, self.rows, self._chance = stream.create(RULES % on_fail), [], random.Random(1)
        history = stream.folder / "history.csv"
        history.write_text("store,price\n" + "".join(f"{row['store']},{row['price']}\n" for row in self._sales(6000)))
        with pytest.raises(SystemExit, match="0"):
            main(["learn", str(history), "--update", "-o", str(stream.contract)])

    def _sales(self, count, **factors):
        stores = self._chance.choices([*USUAL], k=count)
        prices = (USUAL[store] * factors.get(store, 1) * self._chance.lognormvariate(0, 0.1) for store in stores)
        return [{"store": store, "price": round(price, 2)} for store, price in zip(stores, prices, strict=True)]

    def send(self, count, **factors):
        self.stream.send(rows := self._sales(count, **factors), SALE)
        self.rows += rows

    def of(self, messages, since=0):
        return {self.rows[at]["store"] for at in map(source_offset, messages) if at >= since}

    def episodes(self):
        held = ask(self.stream, "quarantine list", "--limit", 0)["records"]
        return {each["record"]["store"]: each["episode"] for each in held}


def test_each_stores_episode_is_accepted_alone(stream):
    stores = Stores(stream, "quarantine")
    stores.send(600)
    stores.send(400, north=100)
    stores.send(400, north=100, south=0.01)
    stores.send(400, north=100, south=0.01, east=-1)
    gate = stream.start()
    stream.await_verdicts(gate, 1800)
    names = stores.episodes()
    assert (sorted(names), len(set(names.values()))) == (["east", "north", "south"], 3)
    assert "would also accept" in say(stream, "accept", names["north"], "--for", "1h", "--force", exit_code=2)

    printed = say(stream, "accept", names["north"], "--force")
    assert "the new level of price from store=north is now normal" in printed
    assert ask(stream, "accept", names["south"], "--force")["pending"] == []
    stores.send(600, north=100, south=0.01, east=-1)
    stream.await_verdicts(gate, 2400)

    assert stores.of(stream.quarantined(), since=1800) == {"east"}
    waiting = ask(stream, "quarantine list", "--waiting", "--limit", 0)["records"]
    assert {each["record"]["store"] for each in waiting} == {"east"}
    assert ask(stream, "quarantine list", "--incident", names["east"], "--limit", 0)["records"] == waiting


def test_marks_pass_the_audit_and_end_when_their_id_is_accepted(stream):
    stores = Stores(stream, "mark")
    stores.send(800)
    stores.send(400, north=100)
    stores.send(400, north=100, south=0.01)
    gate = stream.start()
    stream.await_verdicts(gate, 1600)

    def marked():
        return [each for each in stream.validated() if "gatekeeper.suspect" in headers_of(each)]

    [incident], count = {headers_of(each)["gatekeeper.suspect"] for each in marked()}, len(marked())
    assert (stores.of(marked()), stream.quarantined()) == ({"north", "south"}, [])
    gate.wait_for(lambda: gate.metric("open_warnings", field="price") == 1)
    assert (gate.metric("marked_records_total"), gate.metric("open_incidents")) == (count, 0)
    assert ask(stream, "audit")["validated"] == 1600
    with closing(Consumer({"bootstrap.servers": stream.kafka.bootstrap, "group.id": stream.topic})) as model:
        model.commit(offsets=[TopicPartition(stream.topic, 0, 1100)], asynchronous=False)
    assert ask(stream, "cutover", "--consumer-group", stream.topic)["refusals"] == []

    done = ask(stream, "accept", incident, "--force")
    stores.send(600, north=100, south=0.01)
    stream.await_verdicts(gate, 2200)

    assert (len(done["episodes"]), done["pending"], done["release"]) == (2, [], None)
    assert len(marked()) == count
    gate.wait_for(lambda: gate.metric("open_warnings") == 0)
