"""Pairs of Avro schemas: a random one, and the same after a few of the edits that people make."""

from copy import deepcopy

PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]
LOGICAL = [
    {"type": "long", "logicalType": "timestamp-millis"},
    {"type": "int", "logicalType": "date"},
    {"type": "string", "logicalType": "uuid"},
    {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
]
DEFAULTS = {"null": None, "boolean": True, "int": 0, "long": 0, "float": 0.5, "double": 0.5, "array": [], "map": {}}
# Few names, so that short names, namespaces and aliases often collide.
SPACES = ["", "a", "b", "a.b"]
SHORT_NAMES = "PQRSTU"
FIELD_NAMES = "uvwxyz"


class Evolver:
    def __init__(self, rng):
        self.rng = rng
        self.taken = []

    def pair(self):
        old = self.record(0) if self.rng.random() < 0.8 else self.any_type(0)
        holder = {"type": deepcopy(old)}
        for _ in range(self.rng.choice([1, 1, 2, 3])):
            self.edit(*self.rng.choice(list(slots(holder, "type"))))
        return old, holder["type"]

    def name(self):
        name = self.full_name()
        while name in self.taken:
            name += "x"
        self.taken.append(name)
        return name

    def full_name(self):
        return f"{self.rng.choice(SPACES)}.{self.rng.choice(SHORT_NAMES)}".removeprefix(".")

    def named(self, kind, **parts):
        space, _, short = self.name().rpartition(".")
        node = {"type": kind, "name": short, "namespace": space, **parts}
        if self.rng.random() < 0.2:
            node["aliases"] = [self.rng.choice([self.full_name(), self.rng.choice(SHORT_NAMES)])]
        return node

    def record(self, depth):
        node = self.named("record")
        names = self.rng.sample(FIELD_NAMES, self.rng.randint(0 if depth else 1, 3))
        return node | {"fields": [self.field(name, depth + 1) for name in names]}

    def field(self, name, depth):
        field = {"name": name, "type": self.any_type(depth)}
        if self.rng.random() < 0.4:
            field |= default_for(field["type"])
        if self.rng.random() < 0.15:
            field["aliases"] = [self.rng.choice(FIELD_NAMES)]
        return field

    def any_type(self, depth, in_union=False):
        kinds = ["plain"] * 4 + ["enum", "fixed", "again"]
        kinds += ["record", "record", "array", "map", *([] if in_union else ["union"] * 4)] if depth < 3 else []
        match self.rng.choice(kinds):
            case "again" if usable := [name for name in self.taken if "." in name]:
                return self.rng.choice(usable)
            case "enum":
                symbols = self.rng.sample("ABCD", self.rng.randint(1, 3))
                return self.named(
                    "enum", symbols=symbols, **({"default": symbols[0]} if self.rng.random() < 0.3 else {})
                )
            case "fixed":
                return self.named("fixed", size=self.rng.randint(1, 2))
            case "record":
                return self.record(depth)
            case "array":
                return {"type": "array", "items": self.any_type(depth + 1)}
            case "map":
                return {"type": "map", "values": self.any_type(depth + 1)}
            case "union":
                return [self.any_type(depth + 1, in_union=True) for _ in range(self.rng.choice([0, 1, 2, 2, 2, 3, 3]))]
        return self.rng.choice(PRIMITIVES * 2 + LOGICAL)

    def edit(self, holder, key):
        node, rng = holder[key], self.rng
        if isinstance(node, dict) and "name" in node and rng.random() < 0.9:
            self.edit_named(node)
        elif isinstance(node, list) and rng.random() < 0.8:
            if node and rng.random() < 0.5:
                node.pop(rng.randrange(len(node)))
            else:
                node.insert(rng.randint(0, len(node)), self.any_type(2, in_union=True))
        elif isinstance(node, list):
            holder[key] = node[0] if node else "null"
        elif not isinstance(holder, list) and rng.random() < 0.3:
            holder[key] = ["null", node]
        else:
            holder[key] = rng.choice(PRIMITIVES) if rng.random() < 0.8 else self.any_type(2, isinstance(holder, list))

    def edit_named(self, node):
        rng = self.rng
        if rng.random() < 0.3:
            former = f"{node['namespace']}.{node['name']}"
            node["aliases"] = rng.choice([[], [former], [node["name"]]])
            node |= rng.choice([{"name": rng.choice(SHORT_NAMES)}, {"namespace": rng.choice(SPACES)}])
        elif node["type"] == "fixed":
            node["size"] = rng.randint(1, 2)
        elif node["type"] == "enum":
            node["symbols"] = rng.sample("ABCD", rng.randint(1, 4))
            node.pop("default", None)
            node |= {"default": node["symbols"][0]} if rng.random() < 0.4 else {}
        elif not node["fields"] or rng.random() < 0.3:
            node["fields"].append(self.field(rng.choice(FIELD_NAMES) + rng.choice(["", "2"]), 2))
        else:
            field = rng.choice(node["fields"])
            match rng.randrange(4):
                case 0:
                    node["fields"].remove(field)
                case 1:
                    field |= {"aliases": rng.choice([[], [field["name"]]]), "name": field["name"] + "1"}
                case 2:
                    field["aliases"] = [rng.choice(FIELD_NAMES)]
                case _:
                    field |= default_for(field["type"]) if field.pop("default", ...) is ... else {}


def default_for(node):
    if isinstance(node, list):
        return default_for(node[0]) if node else {}
    kind = node if isinstance(node, str) else node["type"]
    if kind in ("string", "bytes", "fixed", "enum"):
        return {"default": node["symbols"][0] if kind == "enum" else "x"}
    return {"default": DEFAULTS[kind]} if kind in DEFAULTS else {}


def slots(holder, key):
    """Every place that holds a type."""
    yield holder, key
    node = holder[key]
    if isinstance(node, list):
        for index in range(len(node)):
            yield from slots(node, index)
    elif isinstance(node, dict):
        for part in {"items", "values"} & node.keys():
            yield from slots(node, part)
        for field in node.get("fields", ()):
            yield from slots(field, "type")
