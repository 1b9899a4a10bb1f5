"""The console's counts follow the quarantine, and say so when they cannot."""

from contextlib import closing
from http import HTTPStatus

from gatekeeper.console.console import console_app
from gatekeeper.console.watch import SummaryWatch
from gatekeeper.contract.loader import load_contract
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.producing import deliver
from gatekeeper.state.ledger import LedgerEntry, Outcome, ledger_output
from tests.support import scenes
from tests.support.topics import Raw, send


def test_it_follows_new_records_and_decisions_without_counting_any_twice(kafka, registry, topic, tmp_path):
    (tmp_path / "c.yaml").write_text(scenes.WEATHER.replace("inspected.weather", topic))
    contract = load_contract(tmp_path / "c.yaml")
    connection = Connection({"bootstrap.servers": kafka.bootstrap}, {"url": registry.url})

    def quarantine(*offsets):
        headers = [[("gatekeeper.source", f"{topic}/0/{n}".encode()), ("gatekeeper.reason", b"rule")] for n in offsets]
        send(kafka.bootstrap, contract.topics.quarantine, [Raw(b"x", headers=each) for each in headers])

    def counts():
        snapshot, _ = watch.snapshot(30)
        return snapshot.summary.records, snapshot.summary.waiting

    with closing(SummaryWatch(connection, contract, "g", fresh_s=0)) as watch:
        answer = console_app({"weather": watch}, timeout_s=30).test_client().get("/")
        assert answer.status_code == HTTPStatus.SERVICE_UNAVAILABLE
        assert f"the topic {topic}.quarantine does not exist" in answer.text

        kafka.create_topic(contract.topics.quarantine)
        kafka.create_topic(contract.topics.state)
        assert counts() == (0, 0)
        quarantine(0, 1)
        assert counts() == (2, 2)
        quarantine(2)
        assert counts() == counts() == (3, 3)
        deliver(connection, [ledger_output(contract.topics, LedgerEntry(Outcome.REDRIVEN, "", ""), 0, [(0, 1)])])
        assert counts() == (3, 2)
