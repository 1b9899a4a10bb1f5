"""The release takes over from today's gate while one producer's fault is open, and hands it back."""

import subprocess
import sys
from collections import Counter

import fastavro
import pytest

from gatekeeper.contract.loader import load_contract
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.quarantine.entries import read_entries
from tests.released.archive import CONTRACT
from tests.released.meters import SCHEMA, SIZE, Meters, four_keys, times
from tests.support.topics import read_all
from tests.upgrade.stage import NEW, OLD, Cast, Stage
from tests.upgrade.story import PARTITIONS, Act

TWO_CHANGES = PARTITIONS[-1]
"""Here two more producers change `load`, so that accepting it takes an order that the release does not know."""
ENDS = (525, 700, 875, 1100, 1275, 1600)
"""Of the acts, in each partition. Every other one ends in mid-window."""
FAULT = range(337, 1437)
ONLY_NEW, BOTH = Cast((NEW,), NEW), (OLD, NEW)
CASTS = {
    "alone": [ONLY_NEW, ONLY_NEW, Cast((OLD,), OLD), ONLY_NEW, ONLY_NEW, ONLY_NEW],
    "mixed": [ONLY_NEW, ONLY_NEW, Cast(BOTH, OLD), Cast((OLD,), NEW), Cast(BOTH, NEW), ONLY_NEW],
}


def is_faulty(offset):
    return offset in FAULT and offset % 4 == 1


def changes(partition):
    """The release refuses the contract's `producer`, so keys tell the producers apart. A row's id is its offset."""

    def change(row, _):
        offset = row["id"]
        changed = four_keys(row, offset) | (times(100, "flow")(row, offset) if is_faulty(offset) else {})
        if partition == TWO_CHANGES and offset >= FAULT.start and (factor := {2: 100, 3: -1}.get(offset % 4)):
            changed |= times(factor, "load")(row, offset)
        return changed

    return change


def acts():
    meters, accept = Meters(), ("accept", "--field", "load", "--force")
    return [
        Act(
            (accept,) * (number == 1),
            [one for each in PARTITIONS for one in meters.records(each, (end - start) / SIZE, changes(each))],
            dict.fromkeys(PARTITIONS, end),
        )
        for number, (start, end) in enumerate(zip((0, *ENDS), ENDS, strict=False))
    ]


def learn_models(folder):
    """Today's `learn --update` on the release's contract. The wait is short, so that each act is judged to its end."""
    path, history = folder / CONTRACT, folder / "history.avro"
    path.write_text(path.read_text().replace("max_wait: 1h", "max_wait: 500ms"))
    with history.open("wb") as file:
        fastavro.writer(file, SCHEMA, Meters().rows(0, 100 * SIZE))
    command = [sys.executable, "-m", "gatekeeper", "learn", history, "--update", "-o", path]
    learned = subprocess.run(command, capture_output=True, text=True)
    assert learned.returncode == 0, learned.stderr
    contract = load_contract(path)
    assert contract.profile.models.keys() >= {"flow", "load"}
    return contract


def traced(kafka, contract):
    """The places of the records that are held for one producer's `flow`."""
    with LogReader(Connection({"bootstrap.servers": kafka.bootstrap}, {}), contract.topics.source) as reader:
        return {
            (entry.source_partition, entry.source_offset)
            for chunk in read_entries(reader, contract.topics)
            for entry in chunk
            if any(each.field == "flow" and each.subset for each in entry.findings(contract).findings)
        }


@pytest.mark.parametrize("name", CASTS)
def test_a_producers_fault_is_traced_again_after_the_release_has_had_it(name, kafka, registry, topic, tmp_path):
    casts, stage = CASTS[name], Stage(kafka, registry, topic, tmp_path)
    contract = learn_models(tmp_path)

    outcome = stage.play(casts, story=acts)

    sent = len(PARTITIONS) * ENDS[-1]
    assert Counter(map(len, outcome.verdicts.values())) == {1: sent}
    assert len(outcome.releases) == len(set(outcome.releases)) > 0
    assert (outcome.audits[NEW]["clean"], outcome.audits[NEW]["records"]) == (True, sent)
    assert [{each for each, count in judged.items() if count} for judged in outcome.judged] == [
        set(cast.gates) for cast in casts
    ]
    state = {message.key(): message.value() for message in read_all(kafka.bootstrap, contract.topics.state)}
    assert any(b"/order/accept_also/" in key for key, value in state.items() if value)
    held, named = {place for place, (why,) in outcome.verdicts.items() if why}, traced(kafka, contract)
    for cast, start, end in zip(casts, (0, *ENDS), ENDS, strict=False):
        if cast.gates == (NEW,):
            places = {(each, offset) for each in PARTITIONS for offset in range(start, end)}
            faulty = {place for place in places if is_faulty(place[1])}
            assert named & places == faulty, f"from offset {start}"
            assert {partition for partition, _ in held & places - faulty} <= {TWO_CHANGES}, f"from offset {start}"
