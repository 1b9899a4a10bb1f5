"""The quarantines that these tests share and never change, the command line, and a browser."""

import json
from contextlib import closing
from functools import partial

import pytest

from gatekeeper.cli.main import main
from tests.console.browser import Browser, find_chromium
from tests.servers.registry import FaultyRegistry
from tests.support import scenes
from tests.support.topics import Raw, send


@pytest.fixture(scope="session")
def lasting_registry():
    with FaultyRegistry() as server:
        # Tests quote the weather's schema ids, whichever scene is staged first.
        scenes.weather_records(server.url, "inspected.weather")
        yield server


@pytest.fixture(scope="session")
def weather(kafka, lasting_registry, tmp_path_factory):
    records = partial(scenes.weather_records, lasting_registry.url)
    scene = scenes.staged(kafka, lasting_registry, tmp_path_factory.mktemp("weather"), scenes.WEATHER, records).judge()
    others = [
        [],
        [("gatekeeper.source", b"elsewhere/0/1"), ("gatekeeper.reason", b"rule")],
        [("gatekeeper.source", None)],
    ]
    send(kafka.bootstrap, "inspected.weather.quarantine", [Raw(b"stray", headers=headers) for headers in others])
    dismissal = ["dismiss", str(scene.contract), "--offsets", "200..203", "--note", "test <b>data", "--apply"]
    with pytest.raises(SystemExit, match="0"):
        main(["quarantine", *dismissal, *scene.flags])
    return scene


@pytest.fixture(scope="session")
def rides(kafka, lasting_registry, tmp_path_factory):
    records = partial(scenes.ride_records, lasting_registry.url)
    return scenes.staged(kafka, lasting_registry, tmp_path_factory.mktemp("rides"), scenes.RIDES, records).judge()


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs `gatekeeper quarantine` in the contract's folder. Returns what it printed, parsed if that is JSON."""

    def run(scene, command, *words, exit_code=0):
        monkeypatch.chdir(scene.contract.parent)
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(["quarantine", command, scene.contract.name, *scene.flags, *map(str, words)])
        printed = "".join(capsys.readouterr())
        assert ended.value.code == exit_code, printed
        return json.loads(printed) if "json" in words else printed

    return run


@pytest.fixture(scope="session")
def browser():
    program = find_chromium()
    if program is None:
        pytest.skip("needs a browser, but chromium is not on PATH (CHROMIUM names another)")
    with closing(Browser(program)) as opened:
        yield opened
