"""An ODCS file where a contract is expected."""

from copy import deepcopy
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from textwrap import dedent, indent

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from gatekeeper.ci.export.yaml_output import as_yaml
from gatekeeper.contract.loader import inspect_contract
from tests.support.examples import RIDES, run
from tests.support.judging import examples

HEAD = "apiVersion: v3.1.0\nkind: DataContract\nid: orders\nversion: 1.2.0\nstatus: active\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Call it with an object's properties, which start on line 9, and further top-level keys."""
    monkeypatch.chdir(tmp_path)

    def inspect(properties, more="", head=HEAD):
        path = tmp_path / "orders.yaml"
        listed = indent(dedent(properties).strip(), "      ")
        path.write_text(f"{head}schema:\n  - name: Orders\n    properties:\n{listed}\n{dedent(more)}")
        contract, found = inspect_contract(path)
        return contract, [f"{one.line}:{one.column}: {one.code}: {one.message}" for one in found]

    return inspect


def only_field(read, keys):
    contract, found = read(f"- {{name: x, {keys}}}")
    assert found == []
    return contract.fields[0]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("logicalType: integer", "long"),
        ("logicalType: integer, physicalType: INT", "int"),
        ("logicalType: integer, physicalType: int, logicalTypeOptions: {format: i64}", "long"),
        ("logicalType: number, physicalType: 'float(3,2)'", "double"),
        ("logicalType: number, logicalTypeOptions: {format: f32}", "float"),
        ("logicalType: number, physicalType: 'NUMERIC(10, 2)'", "decimal"),
        ("logicalType: number, physicalType: int4", "int"),
        ("logicalType: string, logicalTypeOptions: {format: uuid}", "uuid"),
        ("logicalType: string, physicalType: bytea", "bytes"),
        ("logicalType: date, physicalType: timestamp", "timestamp"),
        ("logicalType: object, physicalType: 'map<string,int>'", "map"),
        ("physicalType: varchar(18)", "string"),
    ],
)
def test_the_physical_type_and_the_format_narrow_the_logical_type(read, keys, expected):
    assert only_field(read, keys).column.type == expected


@pytest.mark.parametrize(
    ("kind", "options", "bounds"),
    [
        ("integer", "exclusiveMinimum: 0, exclusiveMaximum: 100", (1, 99)),
        ("integer", "minimum: 0, exclusiveMinimum: true, maximum: 9, exclusiveMaximum: false", (1, 9)),
        ("integer", "minimum: 5, exclusiveMinimum: 0, maximum: 9, exclusiveMaximum: 8", (5, 7)),
        ("integer", "format: u8", (0, 255)),
        ("number", "exclusiveMaximum: 1", (None, 0.9999999999999999)),
        ("number, physicalType: 'decimal(9,2)'", "exclusiveMinimum: 0", (Decimal("0.01"), None)),
        ("date", "exclusiveMinimum: 2020-01-01", (date(2020, 1, 2), None)),
        (
            "timestamp",
            "exclusiveMinimum: '2020-01-01 10:00:00', defaultTimezone: Etc/GMT-10",
            (datetime(2020, 1, 1, 0, 0, 0, 1, UTC), None),
        ),
    ],
)
def test_an_exclusive_bound_becomes_the_next_value_inside_it(read, kind, options, bounds):
    field = only_field(read, f"logicalType: {kind}, logicalTypeOptions: {{{options}}}")

    assert (field.min, field.max) == bounds


@pytest.mark.parametrize(
    ("keys", "attribute", "expected"),
    [
        ("required: false", "nullable", True),
        ("required: True", "nullable", False),
        ("primaryKey: true", "nullable", False),
        ("quality: [{metric: nullValues, mustBe: 0}]", "nullable", False),
        ("quality: [{rule: nullCheck}]", "nullable", False),
        ("quality: [{metric: nullValues, mustBeLessThan: 5, unit: percent}]", "max_null_share", 0.05),
        ("quality: [{metric: missingValues, arguments: {missingValues: [null, n/a]}}]", "sentinels", ("n/a",)),
        ("quality: [{metric: invalidValues, arguments: {validValues: [NO, null]}, mustBe: 0}]", "values", ("NO",)),
        ("quality: [{metric: invalidValues, arguments: {pattern: ^a}, mustBe: 0}]", "pattern", "^a"),
        ("quality: [{rule: validValues, validValues: [a]}]", "values", ("a",)),
        ("enum: [{value: a, label: A}, {value: b}]", "values", ("a", "b")),
        ("customProperties: [{property: gatekeeper, value: {unit: km}}]", "unit", "km"),
    ],
)
def test_what_a_record_can_be_held_to_becomes_a_rule(read, keys, attribute, expected):
    assert getattr(only_field(read, f"logicalType: string, {keys}"), attribute) == expected


def test_nested_properties_items_and_map_values_become_paths(read):
    contract, found = read("""
        - name: Stops
          physicalName: stops
          logicalType: array
          classification: PII
          items:
            logicalType: object
            logicalTypeOptions: {required: [km]}
            properties: [{name: km, logicalType: number}]
        - {name: tags, logicalType: map, map: {key: {logicalType: string}, value: {logicalType: integer}}}
    """)

    assert found == []
    assert [(one.name, one.nullable, one.column.sensitive) for one in contract.fields] == [
        ("stops", True, True),
        ("stops[]", True, True),
        ("stops[].km", False, True),
        ("tags", True, False),
        ("tags[]", True, False),
    ]


def test_a_primary_key_is_unique_unless_the_topic_is_a_changelog(read):
    keyed = "- {name: a, logicalType: string, primaryKey: true}\n- {name: b, logicalType: string, primaryKey: true}"
    contract, _ = read(keyed)
    changelog, found = read(keyed, "customProperties: [{property: gatekeeper, value: {changelog: true}}]")

    assert [[spec.name for spec in rule.columns] for rule in contract.unique_rules] == [["a", "b"]]
    assert changelog.unique_rules == ()
    assert found == ["9:40: not_enforced: that the primary key is unique is not enforced"]


def test_the_owner_the_topic_and_service_levels_are_taken_over(read):
    contract, found = read(
        "- {name: at, logicalType: timestamp}",
        """
        servers: [{server: main, type: kafka, host: "broker.invalid:9092"}]
        team: [{username: former, role: owner, dateOut: 2020-01-01}, {username: checkout, role: Owner}]
        support: [{channel: news}, {channel: "#help", scope: issues}]
        slaProperties:
          - {property: latency, value: 5, unit: minutes, element: Orders.at}
          - {property: frequency, value: 1, unit: h}
        """,
    )

    assert found == []
    assert (contract.label, contract.topics.source, contract.event_time.name) == ("orders@1.2.0", "Orders", "at")
    assert (contract.owner.team, contract.owner.on_call) == ("checkout", "#help")
    assert contract.guarantees.freshness == {"p99": timedelta(minutes=5)}
    assert contract.guarantees.max_silence == timedelta(hours=1)


def test_every_promise_that_is_not_kept_is_listed_with_its_place(read):
    contract, found = read(
        """
        - name: a
          logicalType: string
          requierd: true
          logicalTypeOptions: {format: email}
          relationships: [{to: other.id}]
          quality:
            - {type: sql, query: select 1, mustBe: 0}
            - {metric: nullValues, mustBe: 0, severity: warning}
            - {metric: duplicateValues, mustBeLessThan: 10}
        - {name: b, logicalType: number, logicalTypeOptions: {multipleOf: 0.5}}
        - {name: c}
        """,
        "slaProperties: [{property: retention, value: 3, unit: y}]",
    )

    assert found == [
        "11:9: not_enforced: requierd of a is not enforced",
        "12:30: not_enforced: the format email of a is not enforced",
        "13:9: not_enforced: relationships of a is not enforced",
        "15:13: not_enforced: the sql check of a is not enforced",
        "16:13: not_enforced: the nullValues check of a is not enforced",
        "17:13: not_enforced: the duplicateValues check of a is not enforced",
        "18:61: not_enforced: multipleOf of b is not enforced",
        "19:9: not_enforced: c, which has no type, is not enforced",
        "20:17: not_enforced: the service level retention is not enforced",
    ]
    assert contract.unenforced[0].hint == "did you mean required?"


def test_mistakes_are_reported_together_where_the_odcs_file_has_them(read):
    contract, found = read("""
        - name: a
          logicalType: integer
          logicalTypeOptions: {minimum: 9, maximum: 1}
        - name: b
          logicalType: date
          logicalTypeOptions: {exclusiveMaximum: soon}
          required:
          customProperties: [{property: gatekeeper, value: {unti: km}}]
        - {name: c, logicalType: strnig}
        - {name: a, logicalType: string}
        - logicalType: string
        - name: d
          logicalType: string
          quality: [{type: custom, engine: gatekeeper, implementation: {name: r, sql: "e > 1"}}]
    """)

    assert contract is None
    assert found == [
        "11:30: bad_bounds: a has min 9 above max 1",
        "14:48: bad_value: max: 'soon' is not a value of type date",
        "15:9: empty_value: required has no value",
        "16:59: unknown_key: unti is not a known key here",
        "17:32: bad_value: logicalType cannot be 'strnig'",
        "18:10: repeated_key: two properties are named a",
        "19:9: missing_key: the property has no name",
        "22:85: bad_sql: r: the SQL uses e, which is not a field of the contract",
    ]


def test_another_version_of_the_standard_is_refused(read):
    assert read("- {name: a}", head=HEAD.replace("v3.1.0", "v2.2.2")) == (
        None,
        ["1:1: bad_odcs: this release reads ODCS 3, not v2.2.2"],
    )


@pytest.mark.parametrize("kind", ["", "kind: datacontract"])
def test_a_missing_or_misspelt_kind_is_still_read_as_odcs(read, kind):
    assert read("- {name: a, logicalType: string}", head=HEAD.replace("kind: DataContract", kind))[1] == []


def test_one_of_several_objects_is_chosen_by_name_or_by_being_a_topic(read):
    first, second = "- {name: a, logicalType: string}", "  - {name: Other, properties: [{name: b, logicalType: date}]"
    choice = "\ncustomProperties: [{property: gatekeeper, value: {object: Other}}]"

    assert read(first, f"#\n{second}}}")[1] == [
        "6:1: several_objects: the schema has several objects and none is chosen: Orders, Other"
    ]
    for chosen in (f"#\n{second}}}{choice}", f"#\n{second}, physicalType: topic}}"):
        contract, found = read(first, chosen)
        assert [field.name for field in contract.fields] == ["b"]
        assert found == ["6:1: not_enforced: the schema of Orders is not enforced"]


def test_check_takes_an_odcs_file_and_lists_what_it_did_not_apply(read, tmp_path, capsys):
    read("- {name: n, logicalType: integer, logicalTypeOptions: {multipleOf: 5}, relationships: [{to: a.b}]}")
    (tmp_path / "data.csv").write_text("n\n5\n7\n")

    assert run(capsys, "check", "orders.yaml", "data.csv") == (
        1,
        dedent("""\
            data.csv against orders@1.2.0: 2 records, 1 validated, 1 quarantined

            Quarantined
              rule n_multiple: 1 record
                row 1: n_multiple: "n" % 5 = 0 is false, n is 7

            Notes
              The file is shorter than a window of 1,000, so only record rules applied.

            Not applied
              relationships of n is not enforced (line 9)

            Owner: unassigned
        """),
    )


def test_each_of_the_standards_examples_loads_or_is_refused_for_the_true_reason(shared):
    for path in sorted((shared / "corpus/odcs").glob("*.yaml")):
        contract, found = inspect_contract(path)
        text = path.read_text()
        objects = [{}, {}] if "adventureworks" in path.name else YAML(typ="safe").load(text).get("schema", [])
        reason = "several_objects" if objects[1:] else None if objects and "properties" in objects[0] else "no_schema"

        assert [one.code for one in found if one.severity == "error"] == [reason] * bool(reason), path.name
        assert (contract is None) == bool(reason)


def test_the_standards_full_example_loads_once_an_object_is_chosen(shared, tmp_path):
    text = (shared / "corpus/odcs/full-example.odcs.yaml").read_text()
    choice = "\ncustomProperties:\n  - {property: gatekeeper, value: {object: tbl}}\n"
    (tmp_path / "full.yaml").write_text(text.replace("\ncustomProperties:\n", choice))

    contract, _ = inspect_contract(tmp_path / "full.yaml")

    assert [field.name for field in contract.fields] == ["txn_ref_dt", "rcvr_id", "rcvr_cntry_code"]
    assert contract.owner.team == "my-team"


def test_a_value_of_the_wrong_form_anywhere_gives_findings_and_no_exception(tmp_path, capsys):
    path = tmp_path / "rides.yaml"
    path.write_text(RIDES)
    exported = YAML(typ="safe").load(run(capsys, "export", path, "--to", "odcs")[1])

    def slots(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from slots(value[key])

    @examples(12)
    @given(st.integers(0, 10**6), st.sampled_from([None, "", "x", "-1", [], [None], [[]], {}, {"name": {}}, ["x"]]))
    def survives(place, wrong):
        data = deepcopy(exported)
        holder, key = (found := list(slots(data)))[place % len(found)]
        holder[key] = wrong
        path.write_text(as_yaml(data))

        contract, diagnostics = inspect_contract(path)

        assert contract or diagnostics

    survives()
