"""What Java's parser refuses in a new schema, though the gate could decode its records."""

import re
from collections import Counter, deque
from collections.abc import Iterator

from gatekeeper.columns.columns import EACH
from gatekeeper.formats.avro.compatibility.hazards import Hazard, Path
from gatekeeper.formats.avro.schema import Collection, Enum, Record, Schema, Union, describe
from gatekeeper.wording import show

_NAME = re.compile(r"[^\W\d]\w*")
_BITS = {"int": 31, "long": 63}
_FLOAT_WORDS = re.compile(r"\s*[+-]?(NaN|Infinity|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?[fFdD]?)\s*")


def flaws(schema: Schema) -> Iterator[Hazard]:
    defined: dict[str, Schema] = {}
    for path, node in types_in(schema):
        name = getattr(node, "name", "")
        again = [(path, f"defines {name} a second time")] if name and defined.setdefault(name, node) is not node else []
        for place, problem in (*again, *_problems(path, node)):
            yield Hazard(
                "invalid_schema", place, problem, "correct it: Java's parser refuses it, so a registry may too"
            )


def types_in(schema: Schema) -> Iterator[tuple[Path, Schema]]:
    """Every type of a schema once, at its shortest path."""
    queue: deque[tuple[Path, Schema]] = deque([((), schema)])
    seen: set[int] = set()
    while queue:
        path, node = queue.popleft()
        if id(node) in seen:
            continue
        seen.add(id(node))
        yield path, node
        if isinstance(node, Union):
            queue += [(path, branch) for branch in node.branches]
        elif isinstance(node, Collection):
            queue.append(((*path, EACH), node.items))
        elif isinstance(node, Record):
            queue += [((*path, field.name), field.schema) for field in node.fields.values()]


def _problems(path: Path, node: Schema) -> Iterator[tuple[Path, str]]:
    name = getattr(node, "name", "")
    if name and not all(_NAME.fullmatch(part) for part in name.split(".")):
        yield path, f"has a type named {name!r}, but names hold only letters, digits and _"
    if isinstance(node, Union):
        counts = Counter(getattr(branch, "name", "") or branch.kind for branch in node.branches)
        yield from ((path, f"is a union that holds {kind} twice") for kind, count in counts.items() if count > 1)
    elif isinstance(node, Enum):
        for symbol, count in Counter(node.symbols).items():
            if count > 1 or not _NAME.fullmatch(symbol):
                yield path, f"has the symbol {symbol!r}, but symbols differ and hold only letters, digits and _"
    elif isinstance(node, Record):
        for field in node.fields.values():
            if not _NAME.fullmatch(field.name):
                yield (*path, field.name), "is not a name: names hold only letters, digits and _"
            spelt = field.schema.kind in ("float", "double") and _FLOAT_WORDS.fullmatch(str(field.default))
            if field.has_default and not spelt and not _fits(field.schema, field.default):
                yield (*path, field.name), f"is {describe(field.schema)}, but defaults to {show(field.default)}"


def _fits(schema: Schema, value: object) -> bool:
    if isinstance(schema, Union):
        return any(_fits(branch, value) for branch in schema.branches)
    if isinstance(schema, Collection):
        if schema.kind == "map":
            return isinstance(value, dict) and all(_fits(schema.items, item) for item in value.values())
        return isinstance(value, list) and all(_fits(schema.items, item) for item in value)
    if isinstance(schema, Record):
        # A part that is left out takes its own default, which is checked where it stands.
        return isinstance(value, dict) and all(
            _fits(field.schema, value[name]) if name in value else field.has_default
            for name, field in schema.fields.items()
        )
    if schema.kind in _BITS:
        return type(value) is int and -(2 ** _BITS[schema.kind]) <= value < 2 ** _BITS[schema.kind]
    kinds = {"null": (type(None),), "boolean": (bool,), "float": (int, float), "double": (int, float)}
    return type(value) in kinds.get(schema.kind, (str,))
