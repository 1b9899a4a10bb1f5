"""Random Avro schemas and records, written and walked without any of the code under test."""

import struct
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import count
from uuid import UUID

from tests.support.judging import varint

PRIMITIVES = ["boolean", "int", "long", "float", "double", "bytes", "string"]
TICKS_PER_SECOND = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}
LOGICAL = [
    ("int", "date"),
    ("int", "time-millis"),
    ("long", "time-micros"),
    ("string", "uuid"),
    ("fixed", "uuid"),
    ("bytes", "decimal"),
    ("fixed", "decimal"),
    *(("long", f"{zone}timestamp-{unit}") for zone in ("", "local-") for unit in TICKS_PER_SECOND),
]


def random_schema(rng, logical_types=True):
    numbers = count()

    def scalar():
        kind, name = rng.choice(LOGICAL) if logical_types and rng.random() < 0.5 else (rng.choice(PRIMITIVES), None)
        if name is None:
            return kind
        node = {"type": kind, "logicalType": name}
        node |= {"name": f"F{next(numbers)}", "size": 16} if kind == "fixed" else {}
        return node | ({"precision": 20, "scale": rng.randint(0, 9)} if name == "decimal" else {})

    def union(depth):
        branches = [any_type(depth, in_union=True) for _ in range(rng.choice([1, 1, 2, 4]))]
        branches += ["null"] * rng.randint(0, 1)
        rng.shuffle(branches)
        return list({b if isinstance(b, str) else b.get("name", b["type"]): b for b in branches}.values())

    def record(depth):
        name = f"R{next(numbers)}"
        names = rng.sample("abcde", rng.randint(0 if depth else 2, 4))
        fields = [{"name": field, "type": any_type(depth + 1)} for field in names]
        if rng.random() < 0.15:
            fields.append({"name": "next", "type": ["null", name]})
        return {"type": "record", "name": name, "fields": fields}

    def any_type(depth, in_union=False):
        kinds = ["scalar"] * 5 + ["enum", "fixed"] + ([] if in_union else ["null"])
        kinds += ["record", "record", "array", "map", *([] if in_union else ["union"] * 4)] if depth < 3 else []
        match rng.choice(kinds):
            case "enum":
                return {"type": "enum", "name": f"E{next(numbers)}", "symbols": rng.sample("PQRS", rng.randint(1, 4))}
            case "fixed":
                return {"type": "fixed", "name": f"F{next(numbers)}", "size": rng.randint(0, 3)}
            case "array":
                return {"type": "array", "items": any_type(depth + 1)}
            case "map":
                return {"type": "map", "values": any_type(depth + 1)}
            case "union":
                return union(depth)
            case "record":
                return record(depth)
            case "null":
                return "null"
        return scalar()

    return rng.choice([record, record, record, union, any_type])(0)


@dataclass
class Written:
    """A value, the type that it was written as, and its bytes."""

    node: dict
    value: object
    data: bytes


class Model:
    """One schema, as its JSON says."""

    def __init__(self, schema):
        self.schema = schema
        self._named = {}
        self._collect(schema)

    def _collect(self, node):
        if isinstance(node, list):
            for branch in node:
                self._collect(branch)
        elif isinstance(node, dict):
            if node["type"] in ("record", "enum", "fixed"):
                self._named[node["name"].rpartition(".")[2]] = node
            for part in (node["type"], node.get("items"), node.get("values"), node.get("fields")):
                self._collect(part)

    def _resolved(self, node):
        if isinstance(node, str):
            return self._named.get(node.rpartition(".")[2], {"type": node})
        return self._resolved(node["type"]) if isinstance(node, dict) and not isinstance(node["type"], str) else node

    def paths(self, most_steps, node=None, path=()):
        """Every path with every contract type that it can hold."""
        node = self._resolved(self.schema if node is None else node)
        if isinstance(node, list):
            return [found for branch in node for found in self.paths(most_steps, branch, path)]
        found = [] if node["type"] == "null" else [(path, contract_type(node))]
        inner = [("[]", node[key]) for key in ("items", "values") if key in node]
        inner += [(field["name"], field["type"]) for field in node.get("fields", ())]
        for step, part in inner if len(path) < most_steps else ():
            found += self.paths(most_steps, part, (*path, step))
        return found

    def write(self, rng, node=None, depth=0):
        node = self._resolved(self.schema if node is None else node)
        if isinstance(node, list):
            index = node.index("null") if depth > 6 and "null" in node else rng.randrange(len(node))
            inner = self.write(rng, node[index], depth)
            return Written(inner.node, inner.value, varint(index) + inner.data)
        if node["type"] == "record":
            fields = {field["name"]: self.write(rng, field["type"], depth + 1) for field in node["fields"]}
            return Written(node, fields, b"".join(field.data for field in fields.values()))
        if node["type"] in ("array", "map"):
            inner = node.get("items", node.get("values"))
            items = [self.write(rng, inner, depth + 1) for _ in range(rng.randint(0, 3) if depth < 6 else 0)]
            keys = [_sized(f"k{n}".encode()) if node["type"] == "map" else b"" for n in range(len(items))]
            return Written(node, items, _blocks(rng, [key + item.data for key, item in zip(keys, items, strict=True)]))
        return Written(node, *_scalar(rng, node))


def _sized(data):
    return varint(len(data)) + data


def _blocks(rng, items):
    """Avro lets a writer cut a collection into blocks, and give each block's size in bytes."""
    cut = rng.randint(0, len(items))
    data = b""
    for block in filter(None, (items[:cut], items[cut:])):
        joined = b"".join(block)
        data += varint(-len(block)) + _sized(joined) if rng.random() < 0.3 else varint(len(block)) + joined
    return data + b"\0"


def _between(rng, low, high):
    return rng.choice([low, high, max(low, 0), rng.randint(low, high), rng.randint(low, high)])


def _scalar(rng, node):
    kind, name = node["type"], node.get("logicalType", "")
    if kind in ("int", "long"):
        low, high = (-(2**31), 2**31 - 1) if kind == "int" else (-(2**63), 2**63 - 1)
        ticks = TICKS_PER_SECOND.get(name.rpartition("-")[2])
        if name == "date":
            low, high = -719_162, 2_932_896
        elif name.startswith("time-"):
            low, high = 0, 86_400 * ticks - 1
        elif "timestamp" in name:
            low, high = max(low, -62_135_596_800 * ticks), min(high, 253_402_300_800 * ticks - 1)
        number = _between(rng, low, high)
        return number, varint(number)
    if kind in ("float", "double"):
        layout = "<f" if kind == "float" else "<d"
        data = struct.pack(layout, rng.choice([0.0, 0.1, float("inf"), 1e-45, 3e38, rng.uniform(-1e6, 1e6)]))
        return struct.unpack(layout, data)[0], data
    if kind == "string":
        text = str(UUID(int=rng.getrandbits(128))) if name == "uuid" else rng.choice(["", "a", "शिलांग", "\0\n", "🚲"])
        return text, _sized(text.encode())
    if kind in ("bytes", "fixed"):
        data = rng.randbytes(node["size"]) if kind == "fixed" else rng.choice([b"", b"ab", b"\0", b"\xff\xfe"])
        if name == "decimal":
            unscaled = _between(rng, 1 - 10 ** node["precision"], 10 ** node["precision"] - 1)
            data = unscaled.to_bytes(node.get("size", unscaled.bit_length() // 8 + 1), signed=True)
        return data, data if kind == "fixed" else _sized(data)
    if kind == "enum":
        index = rng.randrange(len(node["symbols"]))
        return node["symbols"][index], varint(index)
    return rng.choice([(True, b"\1"), (False, b"\0")]) if kind == "boolean" else (None, b"")


def contract_type(node):
    name = node.get("logicalType", "")
    for kind in ("timestamp", "time", "date", "decimal", "uuid"):
        if kind in name:
            return kind
    return {"enum": "string", "fixed": "bytes"}.get(node["type"], node["type"])


class Mismatch(Exception):
    """The value cannot supply the field."""


def values_at(written, path, kind):
    """What a column of this contract type should hold for an optional field, in the order of writing."""
    avro_type = written.node["type"]
    if not path:
        return [None if avro_type == "null" else _as(kind, written)]
    if avro_type == "null":
        return []
    if path[0] == "[]" and avro_type in ("array", "map"):
        return [value for item in written.value for value in values_at(item, path[1:], kind)]
    if path[0] != "[]" and avro_type == "record":
        return values_at(written.value[path[0]], path[1:], kind) if path[0] in written.value else []
    raise Mismatch


def _as(kind, written):
    node, value = written.node, written.value
    own, ticks = contract_type(node), TICKS_PER_SECOND.get(node.get("logicalType", "").rpartition("-")[2])
    match kind, node["type"]:
        case ("record", "record"):
            return True
        case ("array", "array") | ("map", "map"):
            return [True] * len(value)
        case ("timestamp", _) if own == kind:
            return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=value * 10**6 // ticks)
        case ("time", _) if own == kind:
            return (datetime.combine(date.min, time()) + timedelta(microseconds=value * 10**6 // ticks)).time()
        case ("date", _) if own == kind:
            return date(1970, 1, 1) + timedelta(days=value)
        case ("decimal", _) if own == kind:
            return Decimal(f"{int.from_bytes(value, signed=True)}e-{node.get('scale', 0)}")
        case ("uuid", "fixed") if own == kind:
            return str(UUID(bytes=value))
        case ("float" | "double", "float"):
            return Single(value)
        case ("float" | "double", "int" | "long") | ("double", "double"):
            return float(value)
        case ("bytes", "string"):
            return value.encode()
        case ("string", "bytes") if own != "decimal" and b"\xff" not in value:
            return value.decode()
        case ("string", "string" | "enum") | ("uuid", "string") | ("bytes", "bytes" | "fixed"):
            return value
        case ("boolean", "boolean") | ("int" | "long", "int") | ("long", "long"):
            return value
    raise Mismatch


@dataclass
class Single:
    """Equal to any double that rounds to this 32-bit float."""

    value: float

    def __eq__(self, other):
        return struct.pack("f", self.value) == struct.pack("f", other)
