"""Today's gate and commands, on a broker that holds what the release stored."""

import io
import json
from contextlib import redirect_stdout

import pytest

from gatekeeper.cli.main import main
from tests.released import archive
from tests.released.archive import CONTRACT, QUARANTINE, VALIDATED
from tests.servers.registry import FaultyRegistry
from tests.support.gate import GateProcess


@pytest.fixture(scope="module")
def today(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")

    def command(*words):
        if words[0] == "run":
            with GateProcess(
                folder / CONTRACT, *words[1:], bootstrap=kafka.bootstrap, registry_url=registry.url
            ) as gate:
                return gate.wait(120), None
        flags = ["--bootstrap-servers", kafka.bootstrap, "--schema-registry", registry.url]
        flags += [] if words[0] == "resume" else ["--format", "json"]
        with redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit) as end:
            main([*words, str(folder / CONTRACT), *flags])
        return end.value.code, json.loads(printed.getvalue()) if "json" in flags else None

    with FaultyRegistry() as registry:
        archive.install(kafka, registry, folder)
        return archive.go_on(kafka, command)


@pytest.fixture(scope="module")
def release():
    return archive.read("afterwards")


def without_words(records):
    """Words may change, and the release had no `gatekeeper.finding`."""
    left_out = "gatekeeper.detail", "gatekeeper.finding"
    return [{name: value for name, value in each.items() if name not in left_out} for each in records]


@pytest.mark.parametrize("step", ["verdicts", "last verdicts"])
@pytest.mark.parametrize("topic", [VALIDATED, QUARANTINE])
def test_the_records_that_follow_get_the_verdicts_that_the_release_gave(today, release, step, topic):
    assert without_words(today[step][topic]) == without_words(release[step][topic])


def test_every_command_ends_as_it_did(today, release):
    commands = [step for step in release if "verdicts" not in step]

    assert {step: today[step][0] for step in commands} == {step: release[step][0] for step in commands}


@pytest.mark.parametrize("step", ["summary", "last summary"])
def test_a_summary_finds_the_same_incidents_and_outcomes(today, release, step):
    def facts(summary):
        keys = ("id", "status", "reason", "field", "records", "waiting", "outcomes", "offsets")
        # Several end at the same time, and those are listed as their partitions happened to be read.
        incidents = sorted(([each[key] for key in keys] for each in summary["incidents"]), key=lambda one: one[:2])
        return summary["records"], summary["outcomes"], summary["reasons"], incidents

    assert facts(today[step][1]) == facts(release[step][1])


def test_redrives_leave_out_what_the_ledger_has_and_release_the_same(today, release):
    def facts(done):
        reports = done["dry run"][1], done["accept"][1]["release"], done["redrive"][1]
        return [[report[key] for key in ("selected", "released", "remaining", "earlier")] for report in reports]

    assert facts(today) == facts(release)
