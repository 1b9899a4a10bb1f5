"""Prints one made-up day of rides as CSV. The same day always has the same rides."""

import argparse
import csv
import random
import sys
from datetime import UTC, date, datetime, time, timedelta

RIDES_A_DAY = 6000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("day", type=date.fromisoformat, help="such as 2026-03-01")
    parser.add_argument("--paise", action="store_true", help="give fares in hundredths of a rupee")
    arguments = parser.parse_args()

    chance, midnight = random.Random(arguments.day.toordinal()), datetime.combine(arguments.day, time(), UTC)
    rows = csv.writer(sys.stdout, lineterminator="\n")
    rows.writerow(["completed_at", "city", "km", "fare"])
    for second in sorted(chance.sample(range(86_400), RIDES_A_DAY)):
        [city] = chance.choices(["Shillong", "Tura", "Jowai"], [6, 3, 1])
        km = round(chance.lognormvariate(1.5, 0.6), 1)
        rupees = round((40 + 18 * km) * chance.uniform(0.9, 1.4))
        rows.writerow([midnight + timedelta(seconds=second), city, km, rupees * (100 if arguments.paise else 1)])


if __name__ == "__main__":
    main()
