"""Every alert has a runbook at the address that it links to, and only real metrics are named."""

import re

import pytest
from ruamel.yaml import YAML

from gatekeeper.monitoring.readings import PREFIX
from tests.docs.pages import ROOT, leads_somewhere, page, section
from tools.reference import metric_table

RUNBOOKS = page("runbooks")
ALERTS = [rule for rule in YAML(typ="safe").load(ROOT / "rules/alerts.yaml")["groups"][0]["rules"] if "alert" in rule]
RELEASED_ALERTS = """
    incidentopen mostrecordsquarantined partitionhalted producersilent down waiting sourcerecordslost
    quarantinesharehigh driftwarning freshnessmissed volumelow volumehigh quarantineexpiring laggrowing
    contractreloadfailed
"""


def test_the_links_of_todays_alerts_and_of_those_that_users_have_loaded_work():
    links = [rule["annotations"]["runbook_url"] for rule in ALERTS]
    links += [f"docs/runbooks.md#gatekeeper{name}" for name in RELEASED_ALERTS.split()]

    assert [link for link in links if not leads_somewhere(link, ROOT)] == []


def test_every_alert_has_a_whole_runbook_and_a_true_line_in_the_overview():
    assert re.findall(r"^## (Gatekeeper\w+)$", RUNBOOKS, re.MULTILINE) == [rule["alert"] for rule in ALERTS]
    for rule in ALERTS:
        name, labels = rule["alert"], rule["labels"]
        parts = re.findall(r"^\*\*(\w+)\.\*\*", section(RUNBOOKS, name), re.MULTILINE)
        assert parts == ["Meaning", "Impact", "Diagnosis", "Mitigation"], name
        row = [f"[{name}](#{name.lower()})", labels["severity"], labels["concerns"], rule.get("for", "at once")]
        assert f"| {' | '.join(row)} |" in RUNBOOKS


def test_the_routing_example_names_only_real_alerts():
    named = set(re.findall(r"Gatekeeper[A-Z]\w+", (ROOT / "rules/alertmanager.yaml").read_text()))

    assert named <= {rule["alert"] for rule in ALERTS}


@pytest.mark.parametrize("file", ["rules/alerts.yaml", "rules/dashboard.json", "docs/runbooks.md"])
def test_only_real_metrics_are_named(file):
    named = re.findall(rf"(?<![:\w]){PREFIX}(\w+?)(?:_bucket|_count|_sum)?\b", (ROOT / file).read_text())

    assert named
    assert set(named) <= set(re.findall(r"^\| `(\w+)`", metric_table(), re.MULTILINE))
