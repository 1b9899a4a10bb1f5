"""The streams, and which of their fields get faults. `learn` is told none of this."""

import os
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.detection import generated

Temperature = tuple[float, float]
"""The factor and offset of the change of unit that a temperature gets."""
_TO_FAHRENHEIT, _TO_CELSIUS, _FROM_KELVIN = (1.8, 32), (1 / 1.8, -32 / 1.8), (1, -273.15)
PRODUCER = "sender"
"""A column that is added to every stream, with five values drawn at random."""


@dataclass(frozen=True)
class Stream:
    name: str
    read: Callable[[], pl.DataFrame]
    measures: dict[str, int | None]
    """With their usual decimals; None where they are not rounded."""
    codes: tuple[str, ...]
    """Their values are the segments. The first is the key, where the stream is partitioned."""
    temperatures: dict[str, Temperature] = field(default_factory=dict)

    def load(self) -> pl.DataFrame:
        rows = self.read()
        senders = random.Random(self.name).choices([f"pod-{number}" for number in range(5)], k=rows.height)
        return rows.with_columns(pl.Series(PRODUCER, senders))


def data_folder() -> Path:
    return Path(os.environ.get("GATEKEEPER_TEST_DATA", "../shared")) / "data"


def _real(name: str, measures: dict[str, int | None], codes: tuple[str, ...], **temperatures: Temperature) -> Stream:
    read = partial(pl.read_csv, data_folder() / f"{name}.csv.gz", infer_schema=False)
    return Stream(name, read, measures, codes, temperatures)


DEVELOPED_ON = (
    _real(
        "bike_hours",
        {"temp": 2, "feel_temp": 3, "humidity": 2, "windspeed": 4, "count": 0},
        ("weather", "season"),
        temp=_TO_FAHRENHEIT,
        feel_temp=_TO_FAHRENHEIT,
    ),
    _real("euro_rates", {"rate": 5}, ("currency",)),
    _real("flights_lga", {"dep_delay": 0, "arr_delay": 0, "air_time": 0, "distance": 0}, ("dest", "carrier")),
    _real(
        "nyc_weather",
        {"temp": 2, "dewp": 2, "humid": 2, "wind_dir": 0, "wind_speed": 5, "wind_gust": 5, "precip": 2}
        | {"pressure": 1, "visib": 2},
        ("origin",),
        temp=_TO_CELSIUS,
        dewp=_TO_CELSIUS,
    ),
    _real("rodents", {"hindfoot_length": 0, "weight": 0}, ("plot_id", "species_id", "sex")),
)
HELD_OUT = (
    _real("hotel_rates", {"avg_price_per_room": 2, "lead_time": 0}, ("country", "market_segment", "meal")),
    _real(
        "metro_traffic",
        {"temp": 2, "rain_1h": 2, "clouds_all": 0, "traffic_volume": 0},
        ("weather_main", "weather_description"),
        temp=_FROM_KELVIN,
    ),
    _real("pizza_orders", {"price": 2}, ("name", "type", "size")),
    _real(
        "steel_energy",
        {"usage_kwh": 2, "lag_kvarh": 2, "lead_kvarh": 2, "co2": 2, "lag_pf": 2, "lead_pf": 2},
        ("load_type", "week_status", "day_of_week"),
    ),
    _real("texas_housing", {"sales": 0, "volume": 0, "median": 0, "inventory": 1}, ("city",)),
)


def generated_streams(seed: int) -> tuple[Stream, Stream]:
    busy = {"distance": 1, "fare": 0, "tip": 0, "latency": None}
    growing = {"orders": 0, "revenue": 2, "price_index": None, "temp": 1}
    return (
        Stream("busy", partial(generated.busy, 90_000, seed), busy, ("city", "payment")),
        Stream("growing", partial(generated.growing, 35_000, seed), growing, ("channel",), {"temp": _TO_FAHRENHEIT}),
    )
