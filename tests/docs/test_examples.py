"""The manual's examples run, and print what their pages show."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import gatekeeper
from gatekeeper.contract.loader import inspect_contract
from tests.docs.pages import README, ROOT, blocks, page, replay, shell
from tests.support.judging import HEAD, record
from tests.support.scenes import WEATHER, staged
from tests.support.topics import encode_avro, read_avro, send_avro

PEOPLE = "name: people\nversion: 1.0.0\nowner: {team: census}\nfields: {age: {type: int, min: 0, max: 120}}"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def servers(kafka, registry):
    return {"GATEKEEPER_BOOTSTRAP_SERVERS": kafka.bootstrap, "GATEKEEPER_SCHEMA_REGISTRY": registry.url}


def exit_codes(name, folder):
    return [code for _, session in blocks(page(name), "console") for _, code in replay(session, folder)]


def run_python(name):
    for _, block in blocks(page(name), "python"):
        names = {}
        exec(block, names)
        for test in [value for key, value in names.items() if key.startswith("test_")]:
            test()


@pytest.mark.slow
def test_the_readmes_example_is_what_really_happens():
    [(_, contract), (_, session)] = blocks(README.read_text(), "yaml", "console")

    [(command, code)] = replay(session, ROOT)

    assert (code, (ROOT / shlex.split(command)[2]).read_text()) == (1, contract)


def test_the_readmes_gate_guards_its_topic(kafka, registry):
    [command] = re.findall(r"^gatekeeper run .*", README.read_text(), re.MULTILINE)
    command = command.replace("kafka:9092", kafka.bootstrap).replace("http://registry:8081", registry.url)
    rides = [{"city": "Tura", "fare": 180}, {"city": "Jowai", "fare": 31000}]
    kafka.create_topic("rides")
    send_avro(kafka.bootstrap, registry.url, "rides", record(city="string", fare="long"), rides)

    done = shell(command, ROOT, GATEKEEPER_UNTIL_END="true")

    assert done.returncode == 0, done.stdout
    assert read_avro(kafka.bootstrap, registry.url, "rides.validated") == rides[:1]


@pytest.mark.slow
def test_a_file_is_checked_as_its_page_says(here):
    for language, text in blocks(page("check"), "yaml", "csv"):
        Path(f"people.{language}").write_text(text)

    assert exit_codes("check", here) == [1, 1, 0]
    run_python("check")


def test_the_first_topic_goes_as_its_page_says(kafka, servers, tmp_path):
    folder = shutil.copytree(ROOT / "examples/first-topic", tmp_path / "first-topic")
    # The broker of `make kafka` does this by itself.
    kafka.create_topic("cab-rides")
    codes = []

    for language, text in blocks(page("first-topic"), "yaml", "console"):
        if language == "yaml":
            (folder / "rides.yaml").write_text(text)
        else:
            codes += replay(text, folder, **servers)

    assert [(command, code) for command, code in codes if code] == [("gatekeeper quarantine summary rides.yaml", 1)]


@pytest.mark.slow
def test_a_contract_is_learned_as_its_page_says(here):
    for day in (1, 2):
        shell(f"python {shlex.quote(str(ROOT))}/examples/first-topic/rides.py 2026-03-0{day} > day{day}.csv", here)

    assert exit_codes("contracts", here) == [0, 0]


@pytest.mark.slow
def test_a_change_is_refused_as_its_page_says(here):
    [(_, consumers)] = blocks(page("changing-a-contract"), "yaml")
    old = (ROOT / "examples/first/rides.yaml").read_text() + consumers
    Path("contracts").mkdir()
    Path("contracts/rides.yaml").write_text(old)
    person = "-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false"
    shell(f"git init -qb origin/main && git add . && git {person} commit -qm first", here).check_returncode()
    Path("contracts/rides.yaml").write_text(old.replace(", Jowai", "").replace("1.0.0", "1.0.1"))

    assert exit_codes("changing-a-contract", here) == [1]


def test_an_incident_is_handled_as_its_page_says(kafka, registry, servers, tmp_path):
    true = [{"station": "roof", "temp": 5.0 if 150 <= n < 160 else 15.0 + n % 20, "humidity": 0.5} for n in range(240)]
    sent = [row | {"temp": row["temp"] * 1.8 + 32} if 80 <= n < 160 else row for n, row in enumerate(true)]
    schema = record(station="string", temp="double", humidity="double")
    contract = WEATHER.replace("inspected.weather", "weather")
    staged(kafka, registry, tmp_path, contract, lambda topic: encode_avro(registry.url, topic, schema, sent)).judge()
    text = page("incidents")
    [(_, session), (_, planning)] = blocks(text, "console")
    steps = re.findall(r"^ *(gatekeeper (?!console).* weather\.yaml.*)", text, re.MULTILINE)

    [(summary, code_before)] = replay(session, tmp_path, **servers)
    [(_, code_of_plan)] = replay(planning, tmp_path, **servers)
    codes = [shell(command, tmp_path, **servers).returncode for command in (*steps, summary)]

    assert (code_before, code_of_plan, codes) == (1, 1, [0, 0, 1, 0, 0, 0, 0, 0])
    read = [row["temp"] for row in read_avro(kafka.bootstrap, registry.url, "weather.validated")]
    assert sorted(read) == pytest.approx(sorted(row["temp"] for row in true))


@pytest.mark.parametrize("name", ["contracts", "reference/contract", "reference/import-export"])
def test_the_contracts_load_with_no_finding(name, tmp_path):
    for _, block in blocks(page(name), "yaml"):
        (tmp_path / "contract.yaml").write_text(block if block.startswith(("name:", "apiVersion:")) else HEAD + block)

        assert inspect_contract(tmp_path / "contract.yaml")[1] == []


def test_the_odcs_examples_custom_properties_count(tmp_path):
    [(_, block)] = blocks(page("reference/import-export"), "yaml")
    (tmp_path / "orders.yaml").write_text(block)

    contract = gatekeeper.load(tmp_path / "orders.yaml")

    assert (contract.window.size, contract.fields[0].unit) == (500, "paise")


def test_the_python_examples_run_and_every_public_name_is_described(here):
    Path("people.yaml").write_text(PEOPLE)

    run_python("reference/python")

    assert [name for name in gatekeeper.__all__ if f"`{name}" not in page("reference/python")] == []


@pytest.mark.slow
def test_fixtures_and_parity_print_what_their_pages_show(here):
    Path("people.yaml").write_text(PEOPLE)
    Path("training.csv").write_text("id,income,age\n1,100,30\n2,250,41\n3,0,52\n")
    Path("serving.csv").write_text("id,income,age\n1,1200,30\n2,3000,41\n3,0,52\n")

    assert (exit_codes("reference/fixtures", here), exit_codes("reference/parity", here)) == ([0], [1])
