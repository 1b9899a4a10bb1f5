"""Whatever a program could rely on in the release is still there. A failure here is a break, not a stale file."""

import re
import shutil

import pytest

from tests.deploy.chart import Helm
from tests.support.release import TODAY
from tests.surface.chart import observe_chart
from tests.surface.facts import RELEASED, Program, gone
from tests.surface.mishaps import observe_mishaps
from tests.surface.offline import observe_offline
from tests.surface.online import Shift


@pytest.fixture
def program(tmp_path):
    with Program(TODAY, tmp_path) as today:
        yield today


@pytest.mark.slow
def test_flags_contract_keys_python_names_and_the_commands_on_files_are_as_released(program):
    observe_offline(program)

    assert gone("offline", program.facts) == {}


def test_headers_metrics_routes_and_the_on_calls_commands_are_as_released(program, kafka, registry):
    Shift(program, kafka, registry, "surface").observe()

    assert gone("online", program.facts) == {}


def test_the_log_of_a_bad_day_is_as_released(program, kafka, registry):
    observe_mishaps(program, kafka, registry, "mishaps")

    assert gone("mishaps", program.facts) == {}


def test_the_charts_values_are_as_released(program, tool):
    observe_chart(program, Helm(tool("helm"), program.folder))

    assert gone("chart", program.facts) == {}


def test_every_released_command_was_run_for_the_record():
    """The demo prints only for people, and has tests of its own."""
    ran = {
        re.split(",| --", line)[0]
        for file in RELEASED.glob("*/exit_codes.txt")
        for line in file.read_text().splitlines()
    }
    listed = re.findall(r"^gatekeeper ([a-z]+(?: [a-z]+)?)$", (RELEASED / "offline/commands.txt").read_text(), re.M)

    assert set(listed) - ran == {"demo", "quarantine"}


@pytest.mark.slow
def test_a_program_with_a_name_changed_is_caught(tmp_path):
    tree, folder = tmp_path / "tree", tmp_path / "folder"
    shutil.copytree(TODAY / "gatekeeper", tree / "gatekeeper")
    folder.mkdir()
    changes = {
        '"GATEKEEPER_BREAKER"': '"GATEKEEPER_FUSE"',
        '"not_applied":': '"skipped":',
        '"gatekeeper_rule"': '"gatekeeper_check"',
        "FINDINGS = 1": "FINDINGS = 4",
        'STUCK = "stuck"': 'STUCK = "frozen"',
    }
    for file in tree.rglob("*.py"):
        text = file.read_text()
        if any(old in text for old in changes):
            file.write_text(re.sub("|".join(map(re.escape, changes)), lambda found: changes[found[0]], text))

    with Program(tree, folder) as changed:
        observe_offline(changed)

    lost = gone("offline", changed.facts)
    assert "gatekeeper run --breaker reads GATEKEEPER_BREAKER" in lost["commands"]
    assert lost["reasons"] == ["stuck is known"]
    assert "check: not_applied: list" in lost["json"]
    assert "check, bad rows: 1" in lost["exit_codes"]
    assert lost["python"] == ["Checked.quarantined has gatekeeper_rule"]
