"""Made-up contracts and profiles, with every type and every setting that goes into a digest."""

import json

from gatekeeper.findings.reasons import Reason

_TEXTS = [
    "a",
    "it's",
    'say "no"',
    "both ' and \"",
    "é ×",
    "tab\there",
    "back\\slash",
    "x" * 60,
    "y" * 61,
    "日本",
    "1.0",
]
_WHOLE = ["-5", "0", "1", "2", "3", "10", "70", "100", "1000", "2000000000"]
_REAL = ["-1e300", "-2.5", "0", "1e-7", "0.1", "1", "10.0", "100", "1e16", "1.5e22"]
# Ascending, where a type has an order.
_VALUES = {
    "boolean": ["false", "true"],
    "int": _WHOLE,
    "long": _WHOLE,
    "float": _REAL[1:],
    "double": _REAL,
    "decimal": ["-10.50", "0", "0.00", "0.01", "1.10", "20", "1E+2", "100.5", "3000.0"],
    "string": _TEXTS,
    "bytes": _TEXTS,
    "uuid": [f"3F0E1C9A-5b7d-4e2f-8a61-0c9d2b4e6f7{digit}" for digit in range(10)],
    "date": ["0001-01-01", "1999-12-31", "2024-02-29"],
    "time": ["00:00:00", "01:02", "01:02:03", "13:00:00.000500", "23:59:59.25"],
    "timestamp": ["1980-01-01", "2020-01-01T01:02:03Z", "2021-06-01T00:00:00.5+05:30", "2024-10-27T02:30:00"],
    **dict.fromkeys(("array", "map", "record"), ()),
}
_ORDERED = ("int", "long", "float", "double", "decimal", "date", "time", "timestamp")
_NAMES = ["f{}", "größe {}", "it's{}", "inner{}.leaf", "list{}[]", "list{}[].leaf"]


def made_up_contract(chance):
    kinds = chance.sample(sorted(_VALUES), 5)
    names = [chance.choice(_NAMES).format(number) for number in range(5)]
    fields = {name: _field(chance, name, kind) for name, kind in zip(names, kinds, strict=True)}
    keys = [name for name, kind in zip(names, kinds, strict=True) if _VALUES[kind] and "[]" not in name]
    section = {"fields": fields, "rules": [{"name": "once", "unique": keys}] if keys else []}
    contract = {"name": f"c{chance.randrange(99)}", "version": "1.0.0", "owner": {"team": "t"}, "profile": "p.json"}
    contract["window"] = {"size": 50, "max_fail_share": chance.choice(["0.5", "33%", "0.999"])}
    record = chance.choice([None, None, "shop.Paid"])
    contract |= {"records": {record: section}} if record else section
    learned = {f"{record}.{n}" if record else n: _learned(chance, kind) for n, kind in zip(names, kinds, strict=True)}
    profile = {"format": 1, "source": "file", "records": 9, "window_size": 50, "windows": chance.randint(1, 99)}
    files = {"contract.yaml": contract, "p.json": {**profile, "window_ms": 0, "fields": learned}}
    return {
        "files": {name: json.dumps(content, ensure_ascii=False) for name, content in files.items()},
        "key": chance.choice([chance.randbytes(chance.randrange(9)), chance.choice(_TEXTS).encode()]).hex(),
        "reason": chance.choice(list(Reason)),
    }


def _some(chance, **options):
    return {key: value for key, value in options.items() if chance.random() < 0.5}


def _field(chance, name, kind):
    values = _VALUES[kind]
    field = {"type": kind, "on_fail": chance.choice(["quarantine", "warn", "halt"])}
    field |= _some(chance, unit="°C") | ({"sensitive": True} if chance.random() < 0.2 else {})
    field |= chance.choice([{}, {"nullable": True}, {"nullable": True, "max_null_share": "12.5%"}])
    if values:
        listed = chance.sample(values, chance.randint(1, len(values)))
        sentinels = listed[:3] + (["nan", "inf"] if kind in ("float", "double") else [])
        bounds = {"min": chance.choice(values[:1]), "max": chance.choice(values[1:])} if kind in _ORDERED else {}
        field |= chance.choice([{"values": listed}, {"sentinels": sentinels}, {}]) | _some(chance, varies=True)
        field |= {} if "values" in field else _some(chance, **bounds)
        field |= {} if "[]" in name else _some(chance, unique=True)
    if kind in ("string", "uuid") and "values" not in field:
        field |= _some(chance, pattern=r"^[\w'-]+$")
    if kind in ("string", "bytes", "array", "map") and "values" not in field:
        field |= _some(chance, min_length=chance.randrange(3), max_length=80)
    field |= {"decimal": _some(chance, scale=2), "timestamp": _some(chance, timezone="Europe/Berlin")}.get(kind, {})
    if kind == "long" and "[]" not in name and chance.random() < 0.3:
        field = {"type": kind, "nullable": True, "on_fail": "default", "default": "1"}
    fixed = _some(
        chance,
        median=chance.choice(["none", "30%", {"warn": "0.1"}]),
        p5={"stop": "2"},
        p95="none",
        psi={"warn": "0.05", "stop": "0.3"},
        trailing=chance.choice(["90s", "1d 1500ms", "2w"]),
        min_sample=20,
        mean_ratio="none",
        null_ratio="1.5",
    )
    drift = chance.choice([{}, {"mode": "fixed", **fixed}]) | _some(chance, on_fail=chance.choice(["warn", "halt"]))
    return field | ({"drift": drift} if drift else {})


def _learned(chance, type_name):
    kind = {"string": "text", "uuid": "text", "boolean": "flag", "timestamp": "instant"}.get(type_name, "other")
    kind = "number" if type_name in _ORDERED[:5] else kind
    bins = [{}, {"edges": [1, 2.5], "shares": [0, 0.25, 0.75]}, {"codes": ["é"], "shares": [1, 0]}]
    scale = {"low": 0, "high": 1e22, "levels": [1, 2, 3.5], "span": 2, "small": 1e-7, "medians": [1, 3]}
    return {
        "role": chance.choice(["measure", "code", "other"]) if kind == "number" else "other",
        "kind": kind,
        "training": {"null_share": chance.choice([0, 0.125]), **_some(chance, mean=4), **chance.choice(bins)},
        **_some(
            chance,
            limits={"step": {"worst": chance.random()}, "nulls": {"worst": 0, "stops": False}},
            scale=scale | {"by_ratio": True, "crosses_zero": False},
            grid={"decimals": 1, **_some(chance, chances={"5": 1}, values=[3, 1.5], sparse=True)},
            usual=0,
            codes=[1, True, "é'"],
            common_codes=2,
            domain=[1, 12],
            hours=[3, 4],
            lines=[{"other": "gone", "slope": 2, "intercept": -0.5, "tolerance": 1, "within": [0, 9]}],
            exclusions=[{"other": "gone", "pairs": [[None, 1], ["a", False]], **_some(chance, spell=0.5)}],
        ),
    }
