"""A seeded stream of sensor readings with faults in its data, and the contract that guards it."""

import json
import random

import fastavro

from tests.support.judging import body, framed, record
from tests.support.topics import Raw

RULES = """
fields:
  id: {type: long, unique: {within: 20000}}
  station: {type: string, values: [north, south, east, west]}
  temp: {type: double, unit: celsius, min: -20, max: 45, varies: true}
  humidity: {type: double, min: 0, max: 1, nullable: true, max_null_share: 0.4}
rules:
  - {name: no_frozen_fog, sql: "temp > -15 or humidity < 0.99"}
window: {size: 200, max_wait: 1h}
"""
"""With so long a wait no verdict is early, so a live stream is judged exactly as its backlog would be."""

_FIELDS = {"id": "long", "station": "string", "temp": "double", "humidity": ["null", "double"]}
_STATIONS = ("north", "south", "east", "west")
_SPELLS = ("fahrenheit", "stuck", "nulls", "renamed")
_DRIFTS = ("tenth", "dry")
"""Spells that break no stated rule, so that only learned checks see them."""
_OF_SUBSETS = ("one-pod", "one-station")
"""Spells in which only one producer's or one segment's `load` is wrong. They are long, to span restarts."""
_LOADS = {"north": 200, "south": 350, "east": 500, "west": 800}
_PODS = (b"pod-1", b"pod-2", b"pod-3", b"pod-4", b"pod-5")
POD_HEADER = "x-host"
TRUTH_HEADER = "truth"
"""On the records of a spell: the value that each should have had, after the schema's id."""

NEW_STATION = "central"
NEW_STATION_KEY = b"sensor-new"
"""Records with this key are faultless but for their station, so a contract that allows it must release every one."""


class Workload:
    """With `drifts`, records also have a `load` that depends on their station, and a header that names their pod."""

    def __init__(self, seed, partitions, registry, topic, *, drifts=False, new_station_share=0.0):
        self._random = random.Random(seed)
        self.partitions = partitions
        self._kinds = _SPELLS + _DRIFTS * drifts
        self._drifts = drifts
        self._fields = _FIELDS | ({"load": "long"} if drifts else {})
        self._new_station_share = new_station_share
        self._register = lambda schema: (
            registry.register(f"{topic}-value", json.dumps(schema)).id,
            fastavro.parse_schema(schema),
        )
        renamed = {("temperature" if k == "temp" else k): v for k, v in self._fields.items()}
        self._renamed = self._register(record(**renamed))
        self._spells = {}
        self._next_id = 0
        self.evolve()

    def evolve(self):
        """A harmless new schema, whose id the gates must ask the registry for."""
        self._usual = self._register(record(**self._fields) | {"doc": f"from record {self._next_id}"})

    def history(self, count):
        """Good rows to learn from."""
        return [
            {
                "station": station,
                "load": self._load(station),
                "temp": round(self._random.gauss(12, 10), 1),
                "humidity": None if self._random.random() < 0.1 else round(self._random.random(), 2),
            }
            for station in self._random.choices(_STATIONS, k=count)
        ]

    def records(self, count):
        return [self.record(self._random.randrange(self.partitions)) for _ in range(count)]

    def from_new_station(self, partition):
        self._next_id += 1
        # An id that no other record repeats.
        row = {"id": 10**12 + self._next_id, "station": NEW_STATION, "temp": 12.5, "humidity": 0.5, "load": 500}
        schema_id, schema = self._usual
        return Raw(framed(schema_id, body(schema, row)), NEW_STATION_KEY, [("trace", b"new")], partition)

    def record(self, partition):
        chance = self._random.random
        if self._new_station_share and chance() < self._new_station_share:
            return self.from_new_station(partition)
        spell, left = self._spells.get(partition, (None, 0))
        if left == 0:
            spell, left = self._next_spell()
        self._spells[partition] = spell, left - 1
        self._next_id += 1
        temp = round(self._random.gauss(12, 10), 1)
        row = {
            "id": self._next_id - (self._random.randrange(1, 3000) if chance() < 0.03 else 0),
            "station": "nowhere" if chance() < 0.005 else self._random.choice(_STATIONS),
            "temp": {"fahrenheit": temp * 1.8 + 32, "stuck": 0.0, "tenth": temp / 10}.get(spell, temp),
            "temperature": temp,
            "humidity": None if chance() < (0.7 if spell == "nulls" else 0.1) else round(chance(), 2),
        }
        own_headers = self._add_load(row, spell, partition) if self._drifts else []
        if spell == "dry" and row["humidity"]:
            row["humidity"] /= 100
        schema_id, schema = self._renamed if spell == "renamed" else self._usual
        value = framed(schema_id, body(schema, row))
        if chance() < 0.004:
            value = self._random.choice((None, b"", b'{"temp": 1}', value[:-3], value + b"!"))
        headers = [("trace", b"%d" % self._next_id), ("trace", None)] if chance() < 0.1 else []
        return Raw(value, b"sensor-%d" % self._random.randrange(50), headers + own_headers, partition)

    def _next_spell(self):
        if self._drifts and self._random.random() < 0.1:
            return self._random.choice(_OF_SUBSETS), self._random.randrange(300, 4000)
        spell = self._random.choice(self._kinds) if self._random.random() < 0.15 else None
        return spell, self._random.randrange(100, 1500)

    def _load(self, station):
        return round(_LOADS.get(station, 500) * self._random.gauss(1, 0.08))

    def _add_load(self, row, spell, partition):
        """Gives the record's headers. Which pod or station goes wrong depends on the partition."""
        pod, row["load"] = self._random.choice(_PODS), self._load(row["station"])
        headers = [(POD_HEADER, pod)]
        if spell:
            headers.append((TRUTH_HEADER, body(self._usual[1], row | {"temp": row["temperature"]})))
        if spell == "one-pod" and pod == _PODS[partition % len(_PODS)]:
            row["load"] *= 100
        if spell == "one-station" and row["station"] == _STATIONS[partition % len(_STATIONS)]:
            row["load"] *= 100
        return headers
