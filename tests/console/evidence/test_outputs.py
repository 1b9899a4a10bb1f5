"""A source offset's record is found in an output topic, however that is filled."""

import random

import pytest
from confluent_kafka import Message

from gatekeeper.console.evidence.extent import stretches
from gatekeeper.console.evidence.outputs import OutputLog

SOURCE = range(10**7)


class ListedLog:
    """Each cell is a source header, or None for a transaction's marker."""

    def __init__(self, cells):
        self.cells, self.reads, self.delivered = cells, 0, 0

    def read(self, topic, spans):
        [span] = spans.values()
        self.reads += 1
        for position in span:
            if cell := self.cells[position]:
                self.delivered += 1
                released = [("gatekeeper.redriven", b"q/0/1")] * cell.startswith("released ")
                headers = [("gatekeeper.source", cell.removeprefix("released ").encode()), *released]
                yield [Message(topic, 0, position, None, b"v", headers)]


def log_of(cells):
    reader = ListedLog(cells)
    return reader, OutputLog(reader, "out", 0, range(len(cells)), "t/0", SOURCE)


LAYOUTS = {
    "even": lambda draw: range(0, len(SOURCE), 50),
    "in clumps": lambda draw: [
        n for start in (5, 3_000_000, 3_100_000, 9_900_000) for n in range(start, start + 50_000)
    ],
    "few": lambda draw: sorted(draw.sample(SOURCE, 40)),
    "none": lambda draw: [],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_exactly_the_records_of_some_offsets_are_found_among_others(layout):
    draw = random.Random(1)
    offsets, cells = LAYOUTS[layout](draw), []
    for offset in offsets:
        cells.append(f"t/0/{offset}")
        if draw.random() < 0.002:
            cells += [draw.choice([None, "t/1/5", "t/0/x", "other/0/7", "released t/0/3"])] * draw.randrange(300)
    reader, log = log_of(cells)
    wanted, known = stretches(SOURCE, 36, 200, [*offsets[:1], *offsets[-1:], 3_020_000]), set(offsets)

    found = [list(log.between(stretch)) for stretch in wanted]

    assert found == [[offset for offset in stretch if offset in known] for stretch in wanted]
    assert reader.reads <= 4 * len(wanted)
    assert reader.delivered <= 60_000


def test_among_too_many_foreign_records_the_answer_is_that_it_is_not_known():
    reader, log = log_of(["other/0/7"] * 500_000 + ["t/0/5"])

    assert [log.between(range(10)), log.between(range(10, 20))] == [None, None]
    assert reader.delivered < 250_000
