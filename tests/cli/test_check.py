"""`gatekeeper check`, by its whole output."""

import json
from pathlib import Path
from textwrap import dedent

import pytest

from gatekeeper.cli.main import main
from tests.support.examples import run

HEAD = 'name: people\nversion: 1.0.0\nowner: {team: census, on_call: "#census"}\n'
AGES = "fields: {age: {type: int, min: 0, max: 120}}"


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Call it with a contract's rules, a file's text and flags, for the exit code and everything printed."""
    monkeypatch.chdir(tmp_path)

    def run(rules, content, *flags, file="data.csv"):
        Path("people.yaml").write_text(HEAD + dedent(rules))
        Path("data.csv").write_text(content)
        with pytest.raises(SystemExit) as stop:
            main(["check", "people.yaml", file, *flags])
        return stop.value.code, "".join(capsys.readouterr())

    return run


def verdicts():
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def test_a_clean_file_gets_one_line_and_exits_0(check):
    assert check(AGES + "\nwindow: {size: 2}", "age\n1\n2\n") == (
        0,
        "data.csv against people@1.0.0: 2 records, 2 validated, 0 quarantined\n",
    )


def test_the_report_gives_each_cause_a_count_an_example_and_the_owner(check):
    rules = """
        fields:
          id: {type: int, unique: true}
          age: {type: int, min: 0, max: 120}
          name: {type: string, max_length: 3, on_fail: warn}
          tip: {type: int, on_fail: default, default: 0}
        reader_schemas: [{subject: people-value, version: 1}]
        guarantees: {max_silence: 15m}
    """
    rows = "id,age,name,tip\n1,30,Anna,x\n2,130,Bo,1\n3,-1,Cy,1\n1,40,Di,1\n5,50\n"
    assert check(rules, rows) == (
        1,
        dedent("""\
            data.csv against people@1.0.0: 5 records, 1 validated (1 with a warning, 1 with a default), 4 quarantined

            Quarantined
              undecodable: 1 record
                row 4: line 6 has 2 cells, and the header has 4
              out_of_range age: 2 records
                row 1: age is 130, expected 0 to 120
              duplicate id: 1 record
                row 3: the same id came at row 0

            Warnings
              length name: 1 record
                row 0: name has length 4, expected at most 3

            Defaults put in
              wrong_type tip: 1 record
                row 0: tip is 'x', expected a whole number of 32 bits

            Notes
              The file is shorter than a window of 1,000, so only record rules applied.

            Not applied
              guarantees.max_silence (needs Kafka timestamps)
              reader schema people-value (needs the registry)

            Owner: census
              on call: #census
        """),
    )


def test_an_incident_is_shown_once_with_where_it_began_and_ended(check):
    code, output = check("fields: {n: {type: int, varies: true}}\nwindow: {size: 2}", "n\n1\n2\n7\n7\n7\n7\n1\n2\n")
    incident = output.split("Incidents\n")[1].split("\n\n")[0].splitlines()
    assert code == 1
    assert incident[0].endswith(" stuck n: since row 2, closed at row 6")
    assert incident[1:] == [
        "    n is stuck at 7 in all 2 values, expected to vary",
        "    likely cause: n looks stuck at 7",
    ]


def test_json_and_verdicts_account_for_every_record(check):
    code, output = check(AGES, "age\n30\n130\n40\n-1\n", "--format", "json", "--verdicts", "out.jsonl")
    summary = {"records": 4, "validated": 2, "quarantined": 2, "reasons": {"out_of_range": 2}}
    reason = {"reason": "out_of_range", "field": "age", "detail": "age is 130, expected 0 to 120"}
    assert code == 1
    assert json.loads(output).items() >= summary.items()
    assert [line["row"] for line in verdicts()] == [0, 1, 2, 3]
    assert verdicts()[:2] == [
        {"row": 0, "verdict": "validated", "reasons": []},
        {"row": 1, "verdict": "quarantined", "reasons": [reason]},
    ]


def test_a_halt_stops_there_and_exits_1(check):
    assert check("fields: {age: {type: int, max: 9, on_fail: halt}}", "age\n1\n10\n2\n", "--verdicts", "out.jsonl") == (
        1,
        dedent("""\
            data.csv against people@1.0.0: 1 record before a halt, 1 validated, 0 quarantined

            Halted at row 1; it and the rows after it have no verdict
              out_of_range age: age is 10, expected at most 9

            Owner: census
              on call: #census
        """),
    )
    assert len(verdicts()) == 1


def test_warnings_alone_exit_0(check):
    assert check("fields: {age: {type: int, max: 9, on_fail: warn}}", "age\n10\n")[0] == 0


def test_users_text_stays_text_and_sensitive_values_stay_out(check):
    rules = "fields: {a: {type: int}, pin: {type: int, max: 9, sensitive: true}}\nunknown_fields: warn"
    _, output = check(rules, "a,pin,\x1b[2J\n[bold]x[/],4711,\n1,47x11,\n", "--verdicts", "out.jsonl")
    assert "'[bold]x[/]'" in output
    assert "\x1b" not in output
    assert "47" not in output + Path("out.jsonl").read_text()


def test_verdicts_never_overwrite_a_file_that_the_contract_names(check, capsys):
    Path("past.csv").write_text("age\n1\n2\n")
    run(capsys, "learn", "past.csv", "-o", "p.yaml")

    assert check(
        f"{AGES}\nprofile: p.profile.json\nwindow: {{size: 50}}", "age\n1\n", "--verdicts", "p.profile.json"
    ) == (
        2,
        "--verdicts would overwrite p.profile.json\n  hint: name another file\n",
    )


@pytest.mark.parametrize("target", ["data.csv", "people.yaml"])
def test_verdicts_never_overwrite_an_input_even_through_a_link(check, target):
    Path("link").symlink_to(target)
    for name in (target, "link"):
        assert check(AGES, "age\n1\n", "--verdicts", name) == (
            2,
            f"--verdicts would overwrite {target}\n  hint: name another file\n",
        )


def test_an_ambiguous_file_exits_2_keeps_older_verdicts_and_its_flag_settles_it(check):
    rules, rows = "fields: {born: {type: date}}", "born\n01/02/1990\n"
    Path("out.jsonl").write_text("older")
    assert check(rules, rows, "--verdicts", "out.jsonl") == (
        2,
        "data.csv:2: born is '01/02/1990', and nothing in the file shows whether the day or the month comes first\n"
        "  hint: pass --date-order dmy or --date-order mdy\n",
    )
    assert Path("out.jsonl").read_text() == "older"
    assert check(rules, rows, "--date-order", "dmy")[0] == 0


def test_a_file_that_is_not_there_exits_2(check):
    assert check(AGES, "", file="nope.csv") == (
        2,
        "nope.csv: it cannot be read: No such file or directory\n  hint: check the path\n",
    )


def test_a_file_without_records_says_so(check):
    assert "The file has no records, so nothing was checked." in check(AGES, "age\n")[1]


def test_only_the_three_hours_of_heavy_rain_fail_in_the_bike_file(shared, capsys):
    with pytest.raises(SystemExit):
        main(["check", f"{shared}/lab/bike_hours.yaml", f"{shared}/data/bike_hours.csv.gz", "--format", "json"])
    report = json.loads(capsys.readouterr().out)
    assert (report["records"], report["reasons"], report["findings"][0]["row"]) == (17_379, {"not_allowed": 3}, 585)


def test_arguments_in_the_wrong_order_are_put_right(capsys):
    assert run(capsys, "check", "my data.csv", "people.yaml") == (
        2,
        "people.yaml looks like the contract\n  hint: gatekeeper check people.yaml 'my data.csv'\n",
    )
