"""The real bike-share stream and the twelve producer changes that are made to it."""

import csv
import gzip
import json
from copy import deepcopy

SERVING_FROM = 13_003
WINDOW_START = 12_994
HEAVY_RAIN_ROWS = [585, 8854, 9123]
_PARSERS = {"int": int, "double": float, "boolean": lambda text: text == "True"}


def bike_schema(shared):
    return json.loads((shared / "lab/bike_hours.avsc").read_text())


def bike_rows(shared, heavy_rain="rain"):
    parsers = {field["name"]: _PARSERS.get(str(field["type"]), str) for field in bike_schema(shared)["fields"]}
    with gzip.open(shared / "data/bike_hours.csv.gz", "rt") as file:
        rows = [{name: parse(line[name]) for name, parse in parsers.items()} for line in csv.DictReader(file)]
    return [row | {"weather": heavy_rain} if row["weather"] == "heavy_rain" else row for row in rows]


def with_defaults(schema):
    fields = [field | {"default": 0} if field["type"] == "double" else field for field in schema["fields"]]
    return schema | {"fields": fields}


def changed(number, shared):
    """The reader's schema, and the writer's schema and rows, after the change with this number."""
    reader = with_defaults(bike_schema(shared)) if number in (11, 12) else bike_schema(shared)
    writer, rows = deepcopy(reader), bike_rows(shared, "heavy_rain" if number == 9 else "rain")
    fields = {field["name"]: field for field in writer["fields"]}
    match number:
        case 1:
            writer["fields"].append({"name": "uv_index", "type": ["null", "double"], "default": None})
            rows = [row | {"uv_index": 3.5} for row in rows]
        case 2:
            writer["fields"].append({"name": "station_id", "type": "string"})
            rows = [row | {"station_id": "s1"} for row in rows]
        case 3 | 11:
            writer["fields"].remove(fields["windspeed"])
        case 4 | 12:
            fields["temp"]["name"] = "temperature"
            rows = [row | {"temperature": row["temp"]} for row in rows]
        case 5:
            fields["hour"]["type"] = "long"
        case 6:
            fields["humidity"]["type"] = "float"
        case 7:
            for row in rows[SERVING_FROM:]:
                row.update(temp=row["temp"] * 1.8 + 32, feel_temp=row["feel_temp"] * 1.8 + 32)
        case 8:
            for row in rows[SERVING_FROM:]:
                row["humidity"] *= 100
        case 9:
            fields["weather"]["type"]["symbols"].append("heavy_rain")
        case 10:
            fields["season"]["type"]["symbols"].reverse()
    return reader, writer, rows
