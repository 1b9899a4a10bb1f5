"""The demo's records: two generated years of a bike-share scheme, or the hours in a user's file."""

import math
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from gatekeeper.contract.model import Contract
from gatekeeper.errors import UnusableInput
from gatekeeper.files.reading import FileOptions, read_columns
from gatekeeper.wording import listing

Hour = dict[str, Any]
FEWEST_HOURS = 2000
MOST_HOURS = 20_000
"""The embedded broker silently drops what goes beyond 5 MiB in a partition."""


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
