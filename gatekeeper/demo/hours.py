"""The demo's records: two generated years of a bike-share scheme, or the hours in a user's file."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from io import BytesIO
from pathlib import Path
from typing import Any

import fastavro

from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.files.options import FileOptions
from gatekeeper.files.reading import read_columns
from gatekeeper.formats.framing import CONFLUENT, SchemaId
from gatekeeper.wording import listing

Hour = dict[str, Any]
SCHEMA_FILE = Path(__file__).with_name("bike_hours.avsc")
FEWEST_HOURS = 2000
MOST_HOURS = 20_000
"""The embedded broker silently drops what goes beyond 5 MiB in a partition."""
_CALENDAR_HOURS = 200 * 365 * 24
"""The clock then starts again, short of what nanoseconds can hold and long after `unique` has forgotten."""


def generated_hours() -> Iterator[Hour]:
    """Seasons, days and spells of weather. The seed is fixed, so that the demo always tells the same story."""
    chance = random.Random(2011)
    warmth = damp = 0.0
    for index in range(2 * 365 * 24):
        warmth, damp = 0.98 * warmth + chance.gauss(0, 0.5), 0.95 * damp + chance.gauss(0, 0.05)
        season, daylight = -math.cos(math.tau * (index / 24 - 15) / 365), -math.cos(math.tau * (index % 24 - 3) / 24)
        temp = 19 + 11 * season + 3.5 * daylight + warmth
        humidity = min(1.0, max(0.1, 0.62 - 0.12 * daylight + damp))
        weather = "rain" if humidity > 0.9 else "misty" if humidity > 0.75 else "clear"
        rides = (20 + 160 * (daylight + 1)) * (0.4 + temp / 30) * (0.4 if weather == "rain" else 1)
        yield {
            "event_time": datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=index),
            "weather": weather,
            "temp": round(temp, 1),
            "humidity": round(humidity, 2),
            "count": max(0, round(chance.gauss(rides, rides / 6))),
        }


def hours_without_end(first: int) -> Iterator[Hour]:
    """The generated years again and again under a clock that goes on, from the hour of this number."""
    years = list(generated_hours())
    for index in itertools.count(first):
        moment = years[0]["event_time"] + timedelta(hours=index % _CALENDAR_HOURS)
        yield years[index % len(years)] | {"event_time": moment}


def hours_from(file: Path, contract: Contract) -> list[Hour]:
    names = [field.name for field in contract.fields]
    hint = f"the demo needs {FEWEST_HOURS:,} or more rows with {listing(names)}"
    hours: list[Hour] = []
    for columns in read_columns(file, contract.expectation, FileOptions().for_contract(contract)):
        for row, faults in sorted(columns.faults.items()):
            raise UnusableInput(f"{file}, row {len(hours) + row}: {faults[0].detail}", hint)
        hours += columns.frame.select(names).to_dicts()
        if len(hours) >= MOST_HOURS:
            break
    if len(hours) < FEWEST_HOURS:
        raise UnusableInput(f"{file} has only {len(hours):,} rows", hint)
    return hours[:MOST_HOURS]


def hours_after(hours: Sequence[Hour]) -> list[Hour]:
    """Those that could follow: the same ones backwards, so that no level jumps, under a clock that goes on."""
    last = max(hour["event_time"] for hour in hours)
    return [hour | {"event_time": last + timedelta(hours=later)} for later, hour in enumerate(reversed(hours), 1)]


def in_percent(hour: Hour) -> Hour:
    return hour | {"humidity": round(hour["humidity"] * 100, 10)}


def in_fahrenheit(hour: Hour) -> Hour:
    return hour | {"temp": round(hour["temp"] * 1.8 + 32, 10)}


def encoded(hours: Iterable[Hour], schema: dict[str, Any], schema_id: SchemaId) -> Iterator[bytes]:
    """As a registry serializer would."""
    frame, parsed = CONFLUENT.write(schema_id, None, b""), fastavro.parse_schema(schema)
    for hour in hours:
        body = BytesIO()
        with refusing_misfits(f"the hour {hour['event_time']}"):
            fastavro.schemaless_writer(body, parsed, hour)
        yield frame + body.getvalue()


@contextmanager
def refusing_misfits(what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise UnusableInput(f"{what} does not fit the demo's schema: {error}") from None
