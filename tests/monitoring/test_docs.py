"""The docs, the alerts and the dashboard name what the gate really has."""

import ast
import io
import re
import shlex

import pytest
from ruamel.yaml import YAML
from typer.main import get_command

from gatekeeper.audit.report import Doubt, Fate
from gatekeeper.cli.main import app
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.settings import Settings
from gatekeeper.monitoring.logs import make_logger
from gatekeeper.monitoring.metrics import PREFIX, Metrics
from gatekeeper.quarantine.retention import ExpiryWatch
from tests.servers.prometheus import RULES

ROOT = RULES.parent
METRICS_PAGE, RUNBOOKS, AUDIT_PAGE = (
    (ROOT / "docs" / f"{name}.md").read_text() for name in ("metrics", "runbooks", "audit")
)
ALERTS = [rule for rule in YAML(typ="safe").load(RULES / "alerts.yaml")["groups"][0]["rules"] if "alert" in rule]


def section(page, title):
    return page.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def first_column(text):
    return re.findall(r"^\| `([\w/]+)` \|", text, re.MULTILINE)


def exported():
    """Each metric's type, by its name without the prefix."""
    metrics = Metrics()
    watch = ExpiryWatch(metrics, Connection({}, {}), Settings(), make_logger(io.StringIO(), str, True))
    return {
        family.name.removeprefix(PREFIX) + ("_total" if family.type == "counter" else ""): family.type
        for family in (*metrics.collect(), *watch.collect())
    }


def logged_events():
    for folder in ("stream", "quarantine", "cli"):
        for file in (ROOT / "gatekeeper" / folder).glob("*.py"):
            for node in ast.walk(ast.parse(file.read_text())):
                is_call = isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant)
                if is_call and re.search(r"log\.(debug|info|warning|error)$", ast.unparse(node.func)):
                    yield node.args[0].value


def test_every_metric_is_documented_with_its_type_and_no_other():
    rows = re.findall(r"^\| `(\w+)` \| (\w+) \|", section(METRICS_PAGE, "Metrics"), re.MULTILINE)

    assert dict(rows) == exported()


def test_every_log_event_is_documented_and_no_other():
    assert set(first_column(section(METRICS_PAGE, "Log events"))) == set(logged_events())


@pytest.mark.parametrize("file", ["rules/alerts.yaml", "rules/dashboard.json", "docs/runbooks.md"])
def test_only_real_metrics_are_named(file):
    named = re.findall(rf"(?<![:\w]){PREFIX}(\w+?)(?:_bucket|_count|_sum)?\b", (ROOT / file).read_text())

    assert named
    assert set(named) <= exported().keys()


def test_every_alert_has_a_whole_runbook_and_a_true_line_in_the_overview():
    assert re.findall(r"^## (Gatekeeper\w+)$", RUNBOOKS, re.MULTILINE) == [rule["alert"] for rule in ALERTS]
    for rule in ALERTS:
        name, labels = rule["alert"], rule["labels"]
        parts = re.findall(r"^\*\*(\w+)\.\*\*", section(RUNBOOKS, name), re.MULTILINE)
        assert parts == ["Meaning", "Impact", "Diagnosis", "Mitigation"], name
        row = [f"[{name}](#{name.lower()})", labels["severity"], labels["concerns"], rule.get("for", "at once")]
        assert f"| {' | '.join(row)} |" in RUNBOOKS


def test_the_routing_example_names_only_real_alerts():
    named = set(re.findall(r"Gatekeeper[A-Z]\w+", (RULES / "alertmanager.yaml").read_text()))

    assert named <= {rule["alert"] for rule in ALERTS}


def test_the_commands_in_the_docs_exist_with_their_flags():
    lines = re.findall(r"(?:^ *|`|\$ )gatekeeper ([^`\n]+)", RUNBOOKS + AUDIT_PAGE + METRICS_PAGE, re.MULTILINE)
    assert lines
    for line in lines:
        command, words = get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= flags, line


def test_every_outcome_of_an_audit_is_documented():
    assert {*Fate, *Doubt} <= set(first_column(AUDIT_PAGE))
