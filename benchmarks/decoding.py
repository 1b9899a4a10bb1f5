"""CPU time per record from framed Avro values to columns, with the compiled decoder and with fastavro.

Run it as `python -m benchmarks.decoding`.
"""

import gc
import json
import os
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from io import BytesIO
from typing import Any
from uuid import UUID

# polars reads this once, when it is imported.
os.environ.setdefault("POLARS_MAX_THREADS", "1")

import fastavro

from gatekeeper.avro.choice import VARIABLE, why_not_compiled
from gatekeeper.avro.columns import EACH, ColumnSpec, Expectation, FieldType, ReaderSchema, path_text
from gatekeeper.avro.decoder import Decoder
from gatekeeper.avro.framing import read_frame
from gatekeeper.avro.schema import parse_schema

ROUNDS = 9
RECORDS = 10_000
DECODERS = ("compiled", "fastavro")
rng = random.Random(1)


@dataclass(frozen=True)
class Field:
    avro: Any
    make: Callable[[], Any]
    columns: dict[tuple[str, ...], str]
    """The contract's types, by their paths below the field."""


def plain(kind: str, make: Callable[[], Any], avro: Any = None) -> Field:
    return Field(avro or kind, make, {(): kind})


def number(most: int, kind: str = "int") -> Field:
    return plain(kind, lambda: rng.randint(0, most))


def text(length: int) -> Field:
    return plain("string", lambda: rng.randbytes(length // 2).hex())


def choice(name: str, *symbols: str) -> Field:
    return plain("string", lambda: rng.choice(symbols), {"type": "enum", "name": name, "symbols": list(symbols)})


def nullable(field: Field) -> Field:
    return Field(["null", field.avro], lambda: field.make() if rng.random() < 0.8 else None, field.columns)


def record(name: str, /, **fields: Field) -> Field:
    return Field(
        {"type": "record", "name": name, "fields": [{"name": key, "type": part.avro} for key, part in fields.items()]},
        lambda: {key: part.make() for key, part in fields.items()},
        {(key, *path): kind for key, part in fields.items() for path, kind in part.columns.items()},
    )


DOUBLE = plain("double", rng.random)
BOOLEAN = plain("boolean", lambda: rng.random() < 0.5)
INSTANT = plain(
    "timestamp", lambda: rng.randint(17 * 10**11, 18 * 10**11), {"type": "long", "logicalType": "timestamp-millis"}
)
FLAT = record(
    "Hour",
    season=choice("Season", "spring", "summer", "fall", "winter"),
    year=number(1),
    month=number(12),
    hour=number(23),
    holiday=BOOLEAN,
    weekday=number(6),
    workingday=BOOLEAN,
    weather=choice("Weather", "clear", "misty", "rain"),
    **dict.fromkeys(("temp", "feel_temp", "humidity", "windspeed"), DOUBLE),
)
RICH = record(
    "Ride",
    ride_id=plain("uuid", lambda: str(UUID(int=rng.getrandbits(128))), {"type": "string", "logicalType": "uuid"}),
    **dict.fromkeys(("rider", "driver", "phone", "city", "app_version"), text(14)),
    **dict.fromkeys(("coupon", "note"), nullable(text(20))),
    **dict.fromkeys(("requested_at", "completed_at"), INSTANT),
    **dict.fromkeys(("distance_km", "surge", "wait_minutes"), DOUBLE),
    **dict.fromkeys(("shared", "prepaid"), BOOLEAN),
    seats=number(6),
    duration_s=number(7200),
    fare_paise=number(500_000, "long"),
    tip_paise=nullable(number(10_000, "long")),
    rating=nullable(number(5)),
    status=choice("Status", "done", "cancelled", "refunded"),
    tax=plain(
        "decimal",
        lambda: Decimal(rng.randint(0, 99_999)).scaleb(-2),
        {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2},
    ),
    pickup=record("Place", lat=DOUBLE, lon=DOUBLE),
    tags=Field(
        {"type": "array", "items": "string"},
        lambda: [text(8).make() for _ in range(rng.randint(0, 4))],
        {(EACH,): "string"},
    ),
    extras=Field(
        {"type": "map", "values": "string"},
        lambda: {f"key{n}": text(10).make() for n in range(rng.randint(1, 3))},
        {(EACH,): "string"},
    ),
)


def encoded(shape: Field) -> list[bytes]:
    parsed, values = fastavro.parse_schema(shape.avro), []
    for _ in range(RECORDS):
        stream = BytesIO()
        fastavro.schemaless_writer(stream, parsed, shape.make())
        values.append(b"\0\0\0\0\1" + stream.getvalue())
    return values


def measure(shape: Field, values: list[bytes], batch: int, reader: Any) -> dict[str, list[float]]:
    """Microseconds per record in each round. The decoders take turns, so that a busy machine slows both alike."""
    schema = parse_schema(json.dumps(shape.avro))
    specs = tuple(ColumnSpec(path_text(path), path, FieldType(kind)) for path, kind in shape.columns.items())
    expectation = Expectation(specs, (ReaderSchema("reader", parse_schema(json.dumps(reader))),))
    frames = [read_frame(value) for value in values]
    decoders = {name: Decoder(expectation, lambda _: schema) for name in DECODERS}
    for name, decoder in decoders.items():
        os.environ[VARIABLE] = name
        decoder.decode(frames[:batch])
    gc.freeze()
    times_us: dict[str, list[float]] = {name: [] for name in DECODERS}
    for _ in range(ROUNDS):
        for name, decoder in decoders.items():
            started = time.process_time()
            for start in range(0, RECORDS, batch):
                decoder.decode(frames[start : start + batch])
            times_us[name].append((time.process_time() - started) / RECORDS * 1e6)
    return times_us


def main() -> None:
    if reason := why_not_compiled():
        raise SystemExit(f"There is nothing to compare, since fastavro is in use: {reason}")
    print("| Record | Input | Batch | Compiled, µs | fastavro, µs |\n|---|---|--:|--:|--:|")
    for name, shape in (("Flat", FLAT), ("Rich", RICH)):
        values = encoded(shape)
        cut = [value if row % 100 else value[:-3] for row, value in enumerate(values)]
        strangers = json.loads(json.dumps(shape.avro).replace('"symbols": [', '"symbols": ["other"], "x": ['))
        for label, inputs, batch, reader in (
            ("valid", values, 10_000, shape.avro),
            ("valid", values, 1_000, shape.avro),
            ("1% cut short", cut, 10_000, shape.avro),
            ("all with a symbol that the reader lacks", values, 10_000, strangers),
        ):
            rounds = measure(shape, inputs, batch, reader).values()
            cells = " | ".join(f"{statistics.median(us):.2f} ({min(us):.2f} to {max(us):.2f})" for us in rounds)
            print(f"| {name}, {statistics.mean(map(len, values)):.0f} bytes | {label} | {batch:,} | {cells} |")


if __name__ == "__main__":
    main()
