"""`learn` writes no personal value and no long list of codes, and still guards such fields."""

import json
import random

import polars as pl
import pytest

from gatekeeper.columns.columns import ColumnSpec, FieldType
from gatekeeper.contract.loader import load_contract
from gatekeeper.contract.profile import profile_text
from gatekeeper.judge.judge import Judge
from gatekeeper.learn.personal import looks_sensitive, may_name_people, shaped_share
from tests.judge.drift.stations import SIZE, Gate, learned_from

FIRST, LAST = ["Asha", "Ben", "Chloé", "Dev", "Emeka", "Farah"], ["Lyngdoh", "O'Neil", "Park", "Quist", "Rao", "Sato"]
PERSONAL = {
    "paid_with": [f"4111 1111 1111 {1000 + 7 * n}" for n in range(12)],
    "tender": [5500005555555559 + 1013 * n for n in range(200)],
    "origin": [f"10.1.{20 + n}.7" for n in range(12)],
    "reply_to": [f"someone{n}@example.org" for n in range(12)],
    "served_by": [f"{first} {last}" for first, last in zip(FIRST, LAST, strict=True)],
    "sold_to": [f"{first}_{last}".lower() for first in FIRST for last in LAST],
    "remark": ["none", "late", "early", "call", "ask me@example.org"],
}
SHOPS = [f"shop-{n}" for n in range(40)]


def history(records=1500):
    rng = random.Random(1)
    return pl.DataFrame({name: rng.choices(values, k=records) for name, values in PERSONAL.items()})


def sales(records, seed):
    """One shop has most of them, in long runs, and each shop is in one of two regions."""
    rng, shops = random.Random(seed), []
    while len(shops) < records:
        shops += [SHOPS[0]] * rng.choice([1] * 60 + [70]) + rng.choices(SHOPS[1:], [9] * 4 + [1] * 35, k=2)
    rows = pl.DataFrame({"shop": shops[:records]})
    return rows.with_columns(region=pl.when(pl.col("shop").is_in(SHOPS[::2])).then(pl.lit("n")).otherwise(pl.lit("s")))


@pytest.fixture(scope="module")
def learned_sales():
    return learned_from(sales(4000, 1))


def quoted_in(learned):
    written = learned.text + json.dumps(json.loads(profile_text(learned.profile)), ensure_ascii=False)
    values = [str(value) for name, own in PERSONAL.items() for value in own if name != "remark" or "@" in value]
    return [value for value in values if value[:12] in written]


def test_no_card_name_or_address_is_written_and_the_shaped_fields_are_sensitive():
    learned = learned_from(history())

    assert quoted_in(learned) == []
    sensitive = [field.name for field in learned.contract.fields if field.column.sensitive]
    assert sensitive == ["paid_with", "tender", "origin", "reply_to"]


def test_an_update_writes_none_either_though_the_contract_calls_no_field_sensitive():
    fields = {name: "long" if name == "tender" else "string" for name in PERSONAL}
    written = f"name: s\nversion: 1\nowner: {{team: t}}\nprofile: p.json\nwindow: {{size: {SIZE}}}\nfields: {fields}\n"

    learned = learned_from(history(), written=written)

    assert (learned.text, quoted_in(learned)) == (written, [])
    assert len(learned.profile.fields["origin"].digests) == 12


@pytest.mark.parametrize(
    ("name", "values", "share"),
    [
        ("x", ["4111111111111111", "3782-822463-10005", "card 5555555555554444 declined"], 1),
        ("x", ["6304000000000000", "30569309025904", "4222222222222", "38520000023237"], 1),
        ("x", ["2001:db8::8a2e:370:7334", "192.168.0.1:443", "00:1A:2B:3C:4D:5E", "Jo <jo@example.org>"], 1),
        ("x", ["+44 20 7946 0958", "GB82 WEST 1234 5698 7654 32", "221B Baker Street, London", "none"], 0.75),
        ("x", [1_767_225_600_000_000 + n for n in range(50)], 0),
        ("x", [str(4_006_381_333_931 + n) for n in range(50)], 0),
        ("x", ["12:30:45", "2026-01-31", "1 Ave & E 15 St", "0.4111111111111111", "std::map", "999.1.1.1"], 0),
        ("app_version", ["1.4.0.2", "1.5.0.0"], 0),
    ],
)
def test_shapes_are_told_from_what_only_resembles_them(name, values, share):
    column = ColumnSpec(name, (name,), FieldType.LONG if isinstance(values[0], int) else FieldType.STRING)

    assert shaped_share(column, pl.Series(values)) == share


def test_a_name_tells_by_its_last_words():
    sensitive = ["client_ip", "ipAddress", "card_number", "first_name", "customer_name", "email2"]
    others = ["ip_count", "card_type", "flight_number", "station_name", "zip"]

    told = [name for name in sensitive + others if looks_sensitive(ColumnSpec(name, (name,), FieldType.STRING))]

    assert told == sensitive
    assert may_name_people(ColumnSpec("driver", ("driver",), FieldType.STRING), pl.Series(["asha", "ben"]))


@pytest.mark.parametrize(
    ("shop", "field", "words"),
    [
        (pl.col("shop").replace(SHOPS[0], "shop-zero"), "shop", "a code that history did not have (1 unknown code)"),
        (pl.lit(SHOPS[2]), "shop", "shop is one value in"),
        (pl.col("shop").replace(SHOPS[1:5], SHOPS[4:0:-1]), "shop", "in a combination that history did not have"),
    ],
)
def test_a_code_with_many_values_is_guarded_by_digests_and_never_quoted(tmp_path, learned_sales, shop, field, words):
    gate = Gate(tmp_path, learned=learned_sales)
    assert gate.send(sales(1000, 2)).quarantined == []

    gate.send(sales(300, 3).with_columns(shop=shop))

    assert words in gate.stopping()[field].detail
    assert "shop-" not in learned_sales.text + profile_text(learned_sales.profile) + gate.stopping()[field].detail


def test_fixed_checks_compare_digests_too(tmp_path):
    rng = random.Random(1)
    rows = pl.DataFrame({"shop": rng.choices(SHOPS, [40] * 3 + [1] * 37, k=6000)})
    gate = Gate(tmp_path, learned=learned_from(rows[:4000], window_size=500), shop="drift: fixed")

    assert gate.send(rows[4000:5000]).quarantined == []
    gate.send(rows[5000:].with_columns(pl.col("shop").replace(SHOPS[0], "other")))
    assert "PSI" in gate.stopping()["shop"].detail


def test_a_gate_that_skips_the_digests_stops_no_good_record(tmp_path, learned_sales):
    gate, stored = Gate(tmp_path, learned=learned_sales), json.loads(profile_text(learned_sales.profile))
    del stored["fields"]["shop"]["digests"], stored["fields"]["shop"]["digest_training"]
    stored.pop("models", None)
    gate.contract.profile_path.write_text(json.dumps(stored))
    gate.judge = Judge(load_contract(gate.contract.path))

    assert "run" not in stored["fields"]["shop"]["limits"]
    assert gate.send(sales(4000, 1)).quarantined == []
