"""What `gatekeeper compat` says of a schema, from files, from git and from a registry."""

import json
from copy import deepcopy
from functools import cache

import pytest

from gatekeeper.formats.compatibility_modes import Mode
from tests.support import bikes
from tests.support.judging import HEAD, array, enum, logical, record

# BACKWARD, FORWARD, the warnings, and what the gate would quarantine.
BIKE_CHANGES = {
    0: (True, True, [], "none"),
    1: (True, True, [], "none"),
    2: (False, True, [], "none"),
    3: (True, False, [], "all"),
    4: (False, False, [], "all"),
    5: (True, False, [], "all"),
    6: (False, True, [], "none"),
    7: (True, True, [], "none"),
    8: (True, True, [], "none"),
    9: (True, False, [], "some"),
    10: (True, True, [], "none"),
    11: (True, True, ["hidden_removal"], "all"),
    12: (True, True, ["hidden_rename"], "all"),
}


def codes(report):
    return [found["code"] for found in report["findings"]]


def default(schema, **defaults):
    fields = [f | {"default": defaults[f["name"]]} if f["name"] in defaults else f for f in schema["fields"]]
    return schema | {"fields": fields}


@cache
def bike_pair(number, shared):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bikes, "bike_rows", lambda *_: [])
        return bikes.changed(number, shared)[:2]


@pytest.mark.slow
@pytest.mark.parametrize("number", BIKE_CHANGES)
def test_each_bike_change_gets_the_registrys_verdict_and_the_gates(shell, shared, number):
    backward, forward, warnings, quarantined = BIKE_CHANGES[number]
    old, new = bike_pair(number, shared)
    shell.write({"bike_hours.avsc": old, "new.avsc": new, "c.yaml": (shared / "lab/bike_hours.yaml").read_text()})

    for mode in Mode:
        passes = (backward or not mode.backward) and (forward or not mode.forward)
        code, report = shell.json("compat", "new.avsc", "bike_hours.avsc", "--mode", mode)
        assert (code, report["compatible"]) == (0 if passes else 1, passes)
        assert [found["code"] for found in report["findings"] if found["severity"] == "warning"] == warnings
    code, report = shell.json("compat", "new.avsc", "--contract", "c.yaml")
    assert (code, report["quarantined"]) == (int(quarantined == "all"), quarantined)


def test_a_chain_passes_step_by_step_and_fails_against_its_first_version(shell, shared):
    first, second = bike_pair(3, shared)
    third = deepcopy(second)
    third["fields"].append({"name": "windspeed", "type": "string", "default": ""})
    shell.write({"1.avsc": first, "2.avsc": second, "3.avsc": third})

    assert shell("compat", "2.avsc", "1.avsc", "--mode", "BACKWARD")[0] == 0
    assert shell("compat", "3.avsc", "1.avsc", "2.avsc", "--mode", "BACKWARD")[0] == 0
    code, report = shell.json("compat", "3.avsc", "1.avsc", "2.avsc", "--mode", "backward_transitive")
    assert code == 1
    assert {each["schema"]: each["backward"] for each in report["against"]} == {
        "1.avsc": [{"field": "windspeed", "code": "type_mismatch", "every_record": True}],
        "2.avsc": [],
    }


def test_a_break_names_its_field_its_line_who_breaks_and_who_moves_first(shell):
    def ride(lat):
        return record("Ride", lat="double", stops=array(["null", record("Stop", lat=lat)]))

    shell.write({"old.avsc": ride("float"), "new.avsc": ride("double")})
    expected = """\
new.avsc is not compatible with old.avsc under FULL.
Consumers must upgrade first.
new.avsc:20:17: type_mismatch: a consumer on old.avsc cannot read some records written with the new schema: \
stops[].lat is written as double and read as float
  hint: keep the type, and add a field of the new type beside it
new.avsc: 1 error, 0 warnings
"""

    assert shell("compat", "new.avsc", "old.avsc", "--mode", "FULL") == (1, expected, "")


def test_a_break_that_the_mode_allows_is_told_and_passes(shell):
    shell.write({"old.avsc": record(a="int", b="int"), "new.avsc": record(a="int")})
    expected = """\
new.avsc is compatible with old.avsc under BACKWARD.
Consumers must upgrade first.
  BACKWARD allows that a consumer on old.avsc cannot read any record written with the new schema: \
b is not written, and the reader has no default
new.avsc: 0 errors, 0 warnings
"""

    assert shell("compat", "new.avsc", "old.avsc", "--strict") == (0, expected, "")


def cents(scale, precision=9):
    return logical("bytes", "decimal", precision=precision, scale=scale)


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        (default(record(a="int"), a=0), record(), "hidden_removal", "reads 0 for it"),
        (default(record(a=["null", "int"]), a=None), record(), "hidden_removal", "reads null for it"),
        (default(record(temp="int"), temp=0), default(record(heat="int"), heat=0), "hidden_rename", "renamed to heat"),
        (record(), default(record(a="double"), a=0), "real_default", "is read as 0 in every older record"),
        (record(a="int"), default(record(a="int"), a=0), "real_default", "now defaults to 0"),
        (enum("E", "A", default="A"), enum("E", "A", "B", default="A"), "swallowed_symbol", "the value gains B"),
        (enum("E", "A", "B", default="A"), enum("E", "A", default="A"), "swallowed_symbol", "loses B"),
        (
            record(at=["null", logical("long", "timestamp-millis")]),
            record(at=["null", logical("long", "timestamp-micros")]),
            "logical_type",
            "at changes from timestamp-millis to timestamp-micros",
        ),
        (record(a=array(cents(2))), record(a=array(cents(4))), "decimal_scale", "out by 100×"),
        (record(a=cents(2)), record(a=cents(2, 12)), "decimal_scale", "precision from 9 to 12"),
        (record(a="int"), default(record(a="int"), a=None), "invalid_schema", "is int, but defaults to null"),
    ],
)
def test_what_a_registry_passes_and_a_model_suffers_from_is_a_warning(shell, old, new, code, said):
    shell.write({"old.avsc": old, "new.avsc": new})

    exit_code, report = shell.json("compat", "new.avsc", "old.avsc", "--mode", "FULL")

    assert (exit_code, codes(report)) == (0, [code])
    assert said in report["findings"][0]["message"]
    assert shell("compat", "new.avsc", "old.avsc", "--mode", "FULL", "--strict")[0] == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (record(), default(record(a=["null", "int"], b=array("int")), a=None, b=[])),
        (default(record(a="double"), a=0), default(record(a="double"), a=0.0)),
        (record(a="string"), record(a=logical("string", "uuid"))),
        (record(next=["null", "R"]), record(next=["R", "null"])),
    ],
)
def test_a_harmless_change_is_quiet(shell, old, new):
    shell.write({"old.avsc": old, "new.avsc": new})

    assert shell.json("compat", "new.avsc", "old.avsc", "--mode", "FULL")[1]["findings"] == []


def test_a_type_that_is_used_twice_at_each_of_forty_levels_is_compared_at_once(shell):
    def doubling(leaf):
        node = record("L0", x=leaf)
        for level in range(1, 41):
            node = record(f"L{level}", a=node, b=f"L{level - 1}")
        return node

    shell.write({"old.avsc": doubling("int"), "new.avsc": doubling("string")})

    assert shell.json("compat", "new.avsc", "old.avsc")[1]["errors"] == 100


def test_a_contract_gives_the_mode_and_the_gates_answer(shell):
    old = default(record(temp="double"), temp=0)
    shell.write({"old.avsc": old, "new.avsc": record(), "c.yaml": HEAD + "compatibility: FULL\nfields: {temp: double}"})
    expected = """\
new.avsc is compatible with old.avsc under FULL.
Producers and consumers can upgrade in any order.
The gate of test@1.0.0 would quarantine its records.
new.avsc:3:3: warning: hidden_removal: temp is removed, and a consumer on the old schema reads 0 for it in every new \
record, with no error
  hint: keep sending it until no consumer reads it
new.avsc:3:3: quarantined: the gate would stop its records as missing_field: temp is not in the writer's schema
  hint: keep to test@1.0.0, or change the contract first
new.avsc: 1 error, 1 warning
"""

    assert shell("compat", "new.avsc", "old.avsc", "--contract", "c.yaml") == (1, expected, "")


@pytest.mark.parametrize(
    ("terms", "new", "quarantined"),
    [
        ("fields: {a: int}", record(a=["null", "int"]), "some"),
        ("fields: {a: {type: int, on_fail: warn}}", record(a=["null", "int"]), "none"),
        ("fields: {a: int}", record(a=["int", "string"]), "some"),
        ("fields: {a: {type: int, on_fail: default, default: 0}}", record(a=["int", "string"]), "none"),
        ("fields: {a: int}", record(a="long"), "all"),
        ("fields: {a: int}\nunknown_fields: warn", record(a="int", b="int"), "none"),
        ("fields: {a: int}\nunknown_fields: quarantine", record(a="int", b="int"), "all"),
        ("records: {R: {fields: {a: int}}}", [record(a="int"), record("S")], "all"),
        ("records: {R: {fields: {a: int}}}\nother_records: forward", [record(a="int"), record("S")], "none"),
    ],
)
def test_the_gates_answer_follows_the_contracts_settings(shell, terms, new, quarantined):
    shell.write({"new.avsc": new, "c.yaml": HEAD + terms})

    assert shell.json("compat", "new.avsc", "--contract", "c.yaml")[1]["quarantined"] == quarantined


def test_what_the_former_schema_allowed_too_is_not_said_again(shell):
    shell.write({"a.avsc": record(a=["null", "int"]), "c.yaml": HEAD + "fields: {a: int}"})

    assert shell.json("compat", "a.avsc", "a.avsc", "--contract", "c.yaml")[1]["findings"] == []


def test_an_old_schema_comes_from_git_and_a_new_file_has_none(shell):
    shell.write({"a.avsc": record(a="int")})
    shell.commit()
    shell.write({"a.avsc": record(a="string"), "b.avsc": record()})

    assert codes(shell.json("compat", "a.avsc", "main:a.avsc")[1]) == ["type_mismatch"]
    assert shell("compat", "b.avsc", "main:b.avsc")[:2] == (
        0,
        "b.avsc has no earlier version.\nb.avsc: 0 errors, 0 warnings\n",
    )
    assert shell("compat", "a.avsc", "main:mistyped.avsc")[0] == 2


def test_a_type_from_another_file_is_given_as_a_reference(shell):
    shell.write({"money.avsc": record("Money", cents="long"), "a.avsc": record(fare="Money")})

    assert "--reference" in shell("compat", "a.avsc", "a.avsc")[2]
    assert shell("compat", "a.avsc", "a.avsc", "--reference", "money.avsc")[0] == 0


def test_a_subject_gives_the_history_and_the_mode(shell, registry):
    for schema in (record(a="int"), record()):
        registry.register("t-value", json.dumps(schema))
    shell.write({"new.avsc": default(record(a=["null", "string"]), a=None)})
    command = ["compat", "new.avsc", "--subject", "t-value", "--schema-registry", registry.url]

    assert shell.json(*command)[1]["mode"] == "NONE"
    assert shell(*command, "--mode", "BACKWARD")[0] == 0
    registry.modes["t-value"] = "BACKWARD_TRANSITIVE"
    code, report = shell.json(*command)
    assert (code, [each["schema"] for each in report["against"]]) == (1, ["t-value version 1", "t-value version 2"])
    assert {method for method, _ in registry.requests} == {"GET"}


def test_a_missing_subject_is_wrong_usage_and_a_failing_registry_is_the_environment(shell, registry):
    shell.write({"new.avsc": record()})
    command = ["compat", "new.avsc", "--subject", "typo-value", "--schema-registry", registry.url]

    code, _, errors = shell(*command)
    assert (code, errors.splitlines()[0]) == (2, "the registry has no subject typo-value")
    registry.fail(404, "<html>", "text/html")
    assert shell(*command)[0] == 3


def test_a_reader_in_the_registry_is_fetched_or_said_to_be_left_out(shell, registry):
    registry.register("model", json.dumps(record(b="int")))
    shell.write({"new.avsc": record(a="int"), "c.yaml": HEAD + "reader_schemas: [{subject: model}]\nfields: {a: int}"})

    assert "checked only with --schema-registry" in shell("compat", "new.avsc", "--contract", "c.yaml")[1]
    assert shell("compat", "new.avsc", "--contract", "c.yaml", "--schema-registry", registry.url)[0] == 1


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["a.avsc"], "nothing to compare"),
        (["a.avsc", "absent.avsc"], "absent.avsc cannot be read"),
        (["a.avsc", "."], "cannot be read"),
        (["text.avsc", "a.avsc"], "it is not JSON"),
        (["a.avsc", "a.avsc", "--subject", "s"], "both earlier files and --subject"),
        (["a.avsc", "--subject", "s"], "add --schema-registry"),
        (["a.avsc", "a.avsc", "--mode", "sideways"], "is not one of"),
        (["a.avsc", "main:a.avsc"], "run this in the repository"),
    ],
)
def test_a_mistake_in_the_command_exits_2_and_says_what_it_is(shell, arguments, said):
    shell.write({"a.avsc": record(), "text.avsc": "record R {}"})

    code, output, errors = shell("compat", *arguments)

    assert (code, output) == (2, "")
    assert said in errors
