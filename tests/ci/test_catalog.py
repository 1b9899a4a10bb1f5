"""Publishing to a catalog, listing it, and pinning a version from Python and in `run`."""

import json
import shutil
from pathlib import Path

import pytest

import gatekeeper
from tests.support.judging import record
from tests.support.stream import readings

X = "topic: t\nfields: {x: int}"


def publish(shell, version, text=X):
    shell.write({"c.yaml": f"name: rides\nversion: {version}\nowner: {{team: testers, on_call: '#t'}}\n{text}\n"})
    return shell("publish", "c.yaml", "--catalog", "cat")


def stored():
    return sorted(file.relative_to("cat").as_posix() for file in Path("cat").rglob("*") if file.is_file())


def test_a_version_takes_its_files_along_and_loads_without_the_originals(shell):
    shell.write(
        {
            "repo/rules/c.yaml": "name: a\nversion: 1\nowner: {team: t}\nfields: {x: long}\n"
            "reader_schemas: ../schemas/r.avsc\npandera: checks:Checks",
            "repo/schemas/r.avsc": record(x="long"),
            "repo/rules/checks.py": "import pandera.polars as pa\nfrom catalog_test_limits import LEAST\n"
            "class Checks(pa.DataFrameModel):\n    x: int = pa.Field(ge=LEAST)",
            "repo/rules/catalog_test_limits.py": "LEAST = 0",
            "repo/rules/unrelated.py": "",
        }
    )

    assert shell("publish", "repo/rules", "--catalog", "cat") == (
        0,
        "a@1.0.0 is published in cat/a/1.0.0\n1 contract: 0 errors, 0 warnings\n",
        "",
    )
    shutil.rmtree("repo")
    inside = ["published.json", "rules/c.yaml", "rules/catalog_test_limits.py", "rules/checks.py", "schemas/r.avsc"]
    assert stored() == [f"a/1.0.0/{name}" for name in inside]
    assert gatekeeper.load("a", catalog="cat").team_schema.label == "checks:Checks"


def test_a_published_version_never_changes_and_publishing_it_again_is_no_failure(shell):
    publish(shell, "1.0.0")
    before = Path("cat/rides/1.0.0/c.yaml").read_text()

    assert publish(shell, "1.0.0", X + "  # a comment")[:2] == (
        0,
        "rides@1.0.0 is in the catalog already\n1 contract: 0 errors, 0 warnings\n",
    )
    code, output, _ = publish(shell, "1.0.0+again", X + "\ndescription: new")
    assert (code, "already_published" in output) == (1, True)
    assert (Path("cat/rides/1.0.0/c.yaml").read_text(), len(stored())) == (before, 2)


def test_a_version_that_diff_refuses_leaves_nothing_behind(shell):
    publish(shell, "1.0.0")

    code, output, _ = publish(shell, "1.1.0", X.replace("int", "long"))

    assert (code, "bump_too_small" in output, "rides@1.1.0 is not published" in output) == (1, True, True)
    assert publish(shell, "0.1.0")[0] == 1
    assert [path.as_posix() for path in Path("cat").glob("*/*")] == ["cat/rides/1.0.0"]


def test_a_fix_to_an_older_line_is_held_against_that_line(shell):
    publish(shell, "1.0.0")
    publish(shell, "2.0.0", X.replace("int", "long"))

    assert publish(shell, "1.0.1", X + "\ndescription: clearer")[0] == 0


def test_a_file_that_only_this_machine_has_is_refused(shell):
    shell.write({"r.avsc": record(x="int")})

    code, _, errors = publish(shell, "1.0.0", X + f"\nreader_schemas: ['{Path('r.avsc').resolve()}']")

    assert (code, "use a relative path" in errors, stored()) == (2, True, [])


@pytest.fixture
def several(shell):
    for version in ("1.0.0", "2.0.0", "2.9.0", "2.10.0", "3.0.0-rc.1"):
        assert publish(shell, version)[0] == 0


@pytest.mark.usefixtures("several")
def test_a_pin_takes_the_newest_release_that_starts_with_it():
    pins = {None: "2.10.0", 1: "1.0.0", "2": "2.10.0", "2.9": "2.9.0", "v2.0.0": "2.0.0", "3.0.0-rc.1": "3.0.0-rc.1"}

    assert {pin: gatekeeper.load("rides", version=pin, catalog="cat").version for pin in pins} == pins
    assert gatekeeper.load("rides@2.9", catalog=Path("cat")).version == "2.9.0"
    assert gatekeeper.load("c.yaml").version == "3.0.0-rc.1"


@pytest.mark.usefixtures("several")
def test_a_version_that_is_gone_fails_with_those_that_are_left():
    shutil.rmtree("cat/rides/1.0.0")

    with pytest.raises(gatekeeper.ContractError) as raised:
        gatekeeper.load("rides", version="1", catalog="cat")

    assert str(raised.value) == (
        "the catalog at cat has no rides@1: it was never published, or has been withdrawn\n"
        "  hint: it has 3.0.0-rc.1, 2.10.0, 2.9.0, 2.0.0; pin one of those, or update your copy of the catalog"
    )


@pytest.mark.parametrize(
    ("name", "options", "error", "said"),
    [
        ("ride", {"catalog": "cat"}, gatekeeper.ContractError, "did you mean rides"),
        ("../cat/rides", {"catalog": "cat"}, gatekeeper.ContractError, "no contract named"),
        ("rides", {"catalog": "dog"}, gatekeeper.ContractError, "there is no catalog at dog"),
        ("rides", {"catalog": "cat", "version": "^1"}, gatekeeper.ContractError, "is not a pin"),
        ("rides", {"catalog": "cat", "version": 1.0}, TypeError, "as text"),
        ("rides@1", {"catalog": "cat", "version": "1"}, TypeError, "once"),
        ("c.yaml", {"version": "1"}, TypeError, "pass `catalog` too"),
    ],
)
def test_a_wrong_name_pin_or_folder_says_so(shell, name, options, error, said):
    publish(shell, "1.0.0")

    with pytest.raises(error, match=said):
        gatekeeper.load(name, **options)


@pytest.mark.parametrize(
    ("file", "edit", "said"),
    [
        ("c.yaml", lambda text: text.replace("int", "long"), "has changed since it was published"),
        ("published.json", lambda text: text.replace('"format": 1', '"format": 2'), "upgrade Gatekeeper"),
        ("published.json", lambda text: "<<<<<<< HEAD\n" + text, "is damaged"),
        ("published.json", lambda text: "[]", "is damaged"),
        ("published.json", lambda text: text.replace('"1.0.0"', '"1.0.1"'), "holds rides@1.0.1"),
        ("published.json", lambda text: text.replace('"c.yaml"', '"../../../c.yaml"'), "outside its folder"),
    ],
)
def test_an_edited_catalog_is_not_trusted(shell, file, edit, said):
    publish(shell, "1.0.0")
    path = Path("cat/rides/1.0.0", file)
    path.write_text(edit(path.read_text()))

    with pytest.raises(gatekeeper.ContractError, match=said):
        gatekeeper.load("rides", catalog="cat")


def test_a_checkout_with_windows_line_ends_still_loads(shell):
    publish(shell, "1.0.0")
    for file in Path("cat/rides/1.0.0").iterdir():
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))

    assert gatekeeper.load("rides", catalog="cat").label == "rides@1.0.0"


def test_the_listing_shows_the_newest_version_or_all_of_one_contract(shell):
    publish(shell, "1.0.0")
    publish(
        shell, "1.1.0", "topic: t\nfields: {x: {type: int, deprecated: {since: 2026-12-01, remove_after: 2027-03-01}}}"
    )
    shell.write({"cat/README.md": "", "cat/.git/HEAD": "", "cat/notes/todo.txt": ""})
    expected = """\
CONTRACT     PUBLISHED   OWNER         READ FROM    DEPRECATED
rides@1.1.0  2026-12-01  testers (#t)  t.validated  x (until 2027-03-01)
"""

    assert shell("catalog", "--catalog", "cat") == (0, expected, "")
    code, output, _ = shell("catalog", "rides", "--catalog", "cat", "--format", "json")
    paths = [each["path"] for each in json.loads(output)["contracts"]]
    assert (code, paths) == (0, ["cat/rides/1.0.0/c.yaml", "cat/rides/1.1.0/c.yaml"])


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["rides@1.0.0", "--catalog", "cat"], 0, "rides@1.0.0"),
        (["rides@1.0.1", "--catalog", "cat"], 2, "it was never published"),
        (["c.yaml", "--catalog", "cat"], 2, "is not NAME@VERSION"),
        (["rides@1.0.0"], 2, "add --catalog"),
    ],
)
def test_run_takes_only_published_versions_from_a_catalog(shell, arguments, code, said):
    publish(shell, "1.0.0")

    exit_code, output, errors = shell("run", *arguments, "--plan")

    assert exit_code == code
    assert said in output + errors


def test_a_gate_runs_a_published_version_warns_of_a_lax_registry_and_loads_no_edit(shell, stream, gate):
    stream.create("compatibility: FULL\nfields: {level: {type: double, max: 100}}")
    stream.send(readings([1, 200]))
    stream.registry.modes[f"{stream.topic}-value"] = "BACKWARD_TRANSITIVE"
    shell("publish", stream.contract, "--catalog", "cat")

    process = gate("test@1", "--catalog", Path("cat").resolve(), "--group", stream.group)
    stream.await_verdicts(process, 2)
    published = Path("cat/test/1.0.0/contract.yaml")
    published.write_text(published.read_text().replace("max: 100", "max: 1000"))
    process.wait_for(lambda: process.logs("contract_reload_failed"), 30, "the edit to be refused")

    assert process.metric("records_total", verdict="quarantined") == 1
    assert [(each["registry"], each["promised"]) for each in process.logs("registry_mode_weaker")] == [
        ("BACKWARD_TRANSITIVE", "FULL")
    ]
    assert "has changed since it was published" in process.logs("contract_reload_failed")[0]["error"]


@pytest.mark.parametrize(("folder", "catalog"), [(".", "cat"), ("contracts", ".")])
def test_the_catalog_and_the_contracts_may_lie_inside_each_other(shell, folder, catalog):
    shell.write({"contracts/c.yaml": "name: a\nversion: 1\nowner: {team: t}\n" + X})

    reports = [shell.json("publish", folder, "--catalog", catalog)[1] for _ in range(2)]

    assert [[each["outcome"] for each in report["contracts"]] for report in reports] == [["published"], ["unchanged"]]
