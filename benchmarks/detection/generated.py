"""Made-up streams with what the real ones lack: a high rate, growth, counters, ids and sentinels."""

import math
import random
from datetime import UTC, datetime, timedelta

import polars as pl

_START = datetime(2026, 2, 1, tzinfo=UTC)


def busy(records: int, seed: int) -> pl.DataFrame:
    """Ride payments at about 400 a second, with bursts from one city. A new hour, day and month begin after history."""
    rng, rows = random.Random(seed), []
    cities, shares = ["Shillong", "Tura", "Jowai", "Nongpoh", "Baghmara", "Sohra"], [40, 25, 15, 10, 7, 3]
    at, surge, burst, bursting, total = _START - timedelta(seconds=records * 0.75 / 400), 0.0, 0, "", 0
    for number in range(records):
        at += timedelta(seconds=rng.expovariate(400))
        surge += rng.gauss(0, 0.002) - surge / 5000
        if not burst and rng.random() < 1 / 4000:
            burst, bursting = rng.randint(30, 400), rng.choice(cities)
        burst = max(0, burst - 1)
        distance = round(rng.lognormvariate(1.5, 0.7), 1)
        fare = round((40 + 14 * distance) * math.exp(surge + rng.gauss(0, 0.08)))
        total += fare
        rows.append(
            {
                "event_time": at,
                "ride_id": 9_000_000 + number * 3 + rng.randint(-20, 20),
                "hour": at.hour,
                "month": at.month,
                "city": bursting if burst and rng.random() < 0.7 else rng.choices(cities, shares)[0],
                "payment": rng.choices(["upi", "cash", "card"], [70, 22, 8])[0],
                "distance": distance,
                "fare": fare,
                "tip": rng.choice([10, 20, 20, 30, 50]) if rng.random() < 0.25 else 0,
                "latency": rng.lognormvariate(3 + 0.4 * bool(burst), 0.5),
                "rating": rng.choices([-1, 1, 2, 3, 4, 5], [30, 2, 2, 6, 20, 40])[0],
                "takings": total,
            }
        )
    return pl.DataFrame(rows)


def growing(records: int, seed: int) -> pl.DataFrame:
    """A shop's hours. Its sales grow thirtyfold, and its thermometer has seasons and sometimes reads -200."""
    rng, rows = random.Random(seed), []
    weather, walk, outage = 0.0, 0.0, 0
    for number in range(records):
        at = _START + timedelta(hours=number)
        day, year = math.sin(2 * math.pi * number / 24), math.cos(2 * math.pi * (number / 8766 - 0.5))
        weather += rng.gauss(0, 0.5) - weather / 60
        walk += rng.gauss(0, 0.004)
        outage = rng.randint(1, 40) if not outage and rng.random() < 1 / 700 else max(0, outage - 1)
        level = 30 ** (number / records) * (1 + 0.5 * day) * (1.3 if at.weekday() > 4 else 1)
        orders = max(1, round(40 * level * rng.lognormvariate(0, 0.2)))
        rows.append(
            {
                "event_time": at,
                "year": at.year,
                "release": f"v{number // 2500}",
                "channel": rng.choices(["web", "app", "phone"], [60, 10 + 80 * number / records, 10])[0],
                "orders": orders,
                "revenue": round(orders * 23 * rng.lognormvariate(0, 0.1), 2),
                "price_index": 100 * math.exp(walk + number / records),
                "temp": -200 if outage else round(11 + 12 * year + 4 * day + weather, 1),
            }
        )
    return pl.DataFrame(rows)
