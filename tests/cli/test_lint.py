"""All that `gatekeeper lint` prints, and its exit codes."""

import json
from pathlib import Path

import pytest

from gatekeeper.cli.main import main
from tests.support.judging import HEAD

OWNED = HEAD.replace("testers", "testers, on_call: '#testers'")
CLEAN = OWNED + "fields: {x: {type: int, unit: count}}\n"
FAULTY = """\
name: rides
version: one
owner:
  on_call: #rides-oncall
fields:
  fare_paise: {type: long, min: 500, max: 50}
  city: {type: string, valeus: [Tura]}
  tip: {type: long, default: 0}
rules:
  - {name: cheap, sql: fare < 100}
"""


@pytest.fixture
def lint(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds these files, and gives its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(files, *arguments):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        with pytest.raises(SystemExit) as raised:
            main(["lint", *arguments])
        return raised.value.code, *capsys.readouterr()

    return run


def test_a_clean_contract_exits_0(lint):
    assert lint({"a.yaml": CLEAN}, "a.yaml") == (0, "1 contract: 0 errors, 0 warnings\n", "")


def test_every_mistake_is_printed_at_once_in_the_order_of_the_file(lint):
    expected = """\
rides.yaml:2:10: bad_value: version: 'one' is not a version
  hint: write major.minor.patch, such as 1.0.0
rides.yaml:3:1: missing_key: owner has no team
  hint: add `team:`
rides.yaml:4:3: empty_value: on_call has no value
  hint: # starts a comment, so put such a value in quotes
rides.yaml:6:28: bad_bounds: fare_paise has min 500 above max 50
  hint: swap them, or remove one
rides.yaml:7:24: unknown_key: valeus is not a known key here
  hint: did you mean values?
rides.yaml:8:21: warning: unused_default: the default of tip is never used
  hint: add `on_fail: default`, or remove it
rides.yaml:10:24: bad_sql: cheap: the SQL uses fare, which is not a field of the contract
  hint: did you mean fare_paise?
1 contract: 6 errors, 1 warning
"""

    assert lint({"rides.yaml": FAULTY}, "rides.yaml") == (1, expected, "")


def test_json_holds_the_same_findings_and_a_warning_alone_exits_0(lint):
    code, output, _ = lint(
        {"a.yaml": OWNED + "fields: {x: {type: int, default: 0, unit: count}}"}, "a.yaml", "--format", "json"
    )

    assert code == 0
    assert json.loads(output) == {
        "contracts": 1,
        "errors": 0,
        "warnings": 1,
        "findings": [
            {
                "file": "a.yaml",
                "line": 4,
                "column": 25,
                "code": "unused_default",
                "message": "the default of x is never used",
                "hint": "add `on_fail: default`, or remove it",
                "severity": "warning",
            }
        ],
    }


def test_a_folder_gives_each_yaml_file_once_and_leaves_out_hidden_ones(lint):
    files = {"all/a.yaml": CLEAN, "all/deep/b.YML": CLEAN, "all/..data/a.yaml": FAULTY, "all/notes.txt": ""}

    assert lint(files, "all", "all/a.yaml") == (0, "2 contracts: 0 errors, 0 warnings\n", "")


def test_a_file_that_cannot_be_read_is_a_finding(lint):
    expected = """\
absent.yaml:1:1: unreadable_file: the file cannot be read: No such file or directory
  hint: give the path of a contract in YAML
1 contract: 1 error, 0 warnings
"""

    assert lint({}, "absent.yaml") == (1, expected, "")


def test_a_folder_without_contracts_is_wrong_usage(lint):
    expected = "empty holds no .yaml or .yml file\n  hint: name a contract, or a folder of them\n"

    assert lint({"empty/notes.txt": ""}, "empty") == (2, "", expected)


def test_control_characters_in_a_contract_do_not_reach_the_terminal(lint):
    _, output, _ = lint({"a.yaml": CLEAN + r'"\e[2Jwindow": 1'}, "a.yaml")

    assert output.splitlines()[0] == r"a.yaml:5:1: unknown_key: \x1b[2Jwindow is not a known key here"
