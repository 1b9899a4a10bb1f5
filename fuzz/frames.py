"""Feeds every framing mutated values and headers. Usage: python -m fuzz.frames SECONDS [SEED]

It fails if one raises, if a batch is grouped otherwise than its values are read singly, or if a frame that is written
again under another schema does not read back.
"""

import random
import sys
import time
from uuid import UUID

from gatekeeper.formats.framing import FRAME_HEADERS, Framed, Headers, framing_of
from gatekeeper.formats.interface import MessageChoice
from tests.formats.test_grouping import grouped_singly, grouped_together
from tests.formats.test_other_framings import FRAMES, WIRES

_HEADERS = sorted(FRAME_HEADERS)
_CHOICE = MessageChoice((3, 1), 200, "shop.Order")


def mutated(data: bytes, draw: random.Random) -> bytes:
    changed = bytearray(data)
    for _ in range(draw.randrange(4)):
        at, byte = (
            draw.randint(0, len(changed)),
            draw.choice((0, 1, 2, 3, 5, 10, 0x7F, 0x80, 0xFF, draw.randrange(256))),
        )
        changed[at : at + draw.choice((0, 1, 1, 2, 99))] = bytes([byte]) * draw.choice((0, 1, 1, 6))
    return bytes(changed)


def _mutated_headers(own: Headers, value: bytes, draw: random.Random) -> Headers:
    headers = [(name, mutated(text, draw) if draw.random() < 0.3 else text) for name, text in own]
    return headers + [(draw.choice(_HEADERS), draw.choice((None, b"", value)))] * (draw.random() < 0.2)


def one_round(draw: random.Random) -> None:
    framing, seeds = framing_of(draw.choice(WIRES)), draw.choices(list(FRAMES.values()), k=8)
    records = [(mutated(value, draw), _mutated_headers(own, value, draw)) for _, value, own, *_ in seeds]
    # Only what several records share is read once for all.
    records += [(mutated(value, draw), headers) for value, headers in records * 3]
    assert grouped_together(framing, records) == grouped_singly(framing, records), records
    for value, headers in records:
        frame = framing.read(value, headers)
        if isinstance(frame, Framed) and frame.schema_id is not None:
            assert 0 <= frame.body_start <= len(frame.value), (value, headers)
            other = UUID(int=9) if isinstance(frame.schema_id, UUID) else type(frame.schema_id)(9)
            again = framing.read(*framing.rewrite(frame, headers, other, frame.choice and _CHOICE, b"\x10\x01"))
            assert isinstance(again, Framed), (value, headers)
            assert (again.schema_id, again.value.endswith(b"\x10\x01")) == (other, True), (value, headers)


if __name__ == "__main__":
    seed = int(sys.argv[2]) if sys.argv[2:] else random.randrange(2**32)
    sys.stdout.write(f"Seed {seed}\n")
    chance, rounds, end = random.Random(seed), 0, time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        one_round(chance)
        rounds += 1
    sys.stdout.write(f"{32 * rounds:,} values, and no failure\n")
