"""`promtool` cases: each alert fires when it should, once, with its owner, and is otherwise quiet.

A gate's series are written in promtool's notation, a sample a minute. Every case names all the alerts that fire.
"""

import json
import subprocess
from dataclasses import dataclass, field

import pytest
from ruamel.yaml import YAML

from tests.servers.prometheus import RULES

NOW = "40m"
OWNER = {"contract": "rides", "team": "rides-backend", "on_call": "#rides"}
INFO = 'contract_info{version="1.0.0",team="rides-backend",on_call="#rides"}'
VALIDATED, QUARANTINED = 'records_total{verdict="validated"}', 'records_total{verdict="quarantined"}'
CURRENT, PREVIOUS = 'volume_records{period="current"}', 'volume_records{period="previous"}'
LAG, MISSED = 'lag_records{partition="0"}', 'freshness_missed_total{percentile="99"}'
INCIDENT = 'open_incidents{field="fare",reason="fail_share"}'
WARNING = 'open_warnings{field="fare",reason="drift"}'
LAST_RECORD, EXPIRY = "last_record_timestamp_seconds", "quarantine_expiry_timestamp_seconds"
WAITING, HELD = 'waiting_records{partition="0"}', 'waiting_incident_records{partition="0"}'
KAFKA, REGISTRY = 'waiting{dependency="kafka"}', 'waiting{dependency="registry"}'
HEALTHY = {
    INFO: "1x200",
    "shadow": "0x200",
    "assigned_partitions": "1x200",
    "halted_partitions": "0x200",
    "contract_reload_failed": "0x200",
    "lost_offsets_total": "0x200",
    KAFKA: "0x200",
    REGISTRY: "0x200",
    LAG: "0x200",
    VALIDATED: "0+1000x200",
    QUARANTINED: "0x200",
    LAST_RECORD: "0+60x200",
    "silence_limit_seconds": "900x200",
    "freshness_seconds_count": "0+1000x200",
    MISSED: "0x200",
    'freshness_target_ratio{percentile="99"}': "0.99x200",
    CURRENT: "200x200",
    PREVIOUS: "400x200",
    'volume_limit_records{bound="min"}': "300x200",
    'volume_limit_records{bound="max"}': "1000x200",
    EXPIRY: "2000000x200",
    WAITING: "0x200",
    HELD: "0x200",
}
GONE_AFTER_10_MINUTES = {name: f"{values.rpartition('x')[0]}x10 stale" for name, values in HEALTHY.items()}


@dataclass(frozen=True)
class Firing:
    series: dict[str, str]
    summary: str
    labels: dict[str, str] = field(default_factory=dict)
    also: tuple[str, ...] = ()


FIRING = {
    "IncidentOpen": Firing(
        {INCIDENT: "_x38 1x9"},
        "an incident is stopping records (fail_share on fare)",
        {"field": "fare", "reason": "fail_share"},
    ),
    "MostRecordsQuarantined": Firing(
        {QUARANTINED: "0+3000x40"}, "75% of records are being quarantined", also=("QuarantineShareHigh",)
    ),
    "PartitionHalted": Firing({"halted_partitions": "0x37 1x9"}, "halted on 1 of its partitions"),
    "ProducerSilent": Firing({LAST_RECORD: "1200x40"}, "no record for 20m 0s"),
    "Down": Firing(GONE_AFTER_10_MINUTES, "no gate is guarding the topic"),
    "Waiting": Firing({REGISTRY: "0x35 1x9"}, "the gate is waiting for registry", {"dependency": "registry"}),
    "Stalled": Firing(
        {"stalled": "0x35 1x9", "assigned_partitions": "1x35 0x9"},
        "the gate has stalled, and new clients have not cured it",
    ),
    "CannotStart": Firing({"start_failed": "1x40", "assigned_partitions": "0x40"}, "the gate cannot start"),
    "SourceRecordsLost": Firing(
        {"lost_offsets_total": "0x38 7x9"}, "source records were deleted before they were judged"
    ),
    "RecordsWaiting": Firing({WAITING: "0x38 12x9", HELD: "0x38 10x9"}, "12 quarantined records wait for a decision"),
    "QuarantineShareHigh": Firing({QUARANTINED: "0+250x40"}, "20% of records are being quarantined"),
    "DriftWarning": Firing(
        {WARNING: "_x30 1x20"}, "fare has changed (drift), and is still forwarded", {"field": "fare", "reason": "drift"}
    ),
    "FreshnessMissed": Firing(
        {MISSED: "0+11x40"}, "1.1% of records miss the p99 freshness limit", {"percentile": "99"}
    ),
    "VolumeLow": Firing({PREVIOUS: "100x40"}, "the last period had 100 records, under the promised minimum"),
    "VolumeHigh": Firing({CURRENT: "1001x40"}, "1.001k records in one period, over the promised maximum"),
    "QuarantineExpiring": Firing(
        {EXPIRY: "200000x40"}, "quarantined records that still wait will be deleted within three days"
    ),
    "LagGrowing": Firing({LAG: "0+500x40"}, "the gate is 20k records behind, and losing ground"),
    "ContractReloadFailed": Firing(
        {"contract_reload_failed": "0x35 1x9"}, "the new contract is unusable, and the old one stays in force"
    ),
    "ContractNotAdded": Firing({"unusable_contract_files": "0x35 2x9"}, "a new file beside this contract is unusable"),
    "SchemaNotRegistered": Firing(
        {"unregistered_schemas": "0x30 1x20"}, "the registry will not take a schema under the validated topic's subject"
    ),
    "WorkersFailing": Firing({"worker_replacements_total": "0x30 1 2 3x9"}, "workers keep ending, and being replaced"),
}
QUIET = {
    "IncidentOpen": {"it closed by itself": {INCIDENT: "_x30 1x7 stale"}, "it is seconds old": {INCIDENT: "_x40 1"}},
    "MostRecordsQuarantined": {"a few bad records on a slow topic": {VALIDATED: "0x40", QUARANTINED: "0x33 3x9"}},
    "PartitionHalted": {"it was resumed": {"halted_partitions": "1x38 0x9"}},
    "ProducerSilent": {
        "inside its limit": {LAST_RECORD: "1560x40"},
        "a backlog is replayed": {LAST_RECORD: "0+1x40", LAG: "900000-1000x40"},
        "the lag is not known": {LAST_RECORD: "0x40", LAG: "NaN " * 41},
        "no limit is promised": {LAST_RECORD: "0x40", "silence_limit_seconds": None},
    },
    "Down": {"a restart": {"assigned_partitions": "1x37 stale 0 1x9"}},
    "Waiting": {"a short outage": {KAFKA: "0x38 1x9"}},
    "Stalled": {"new clients cured it": {"stalled": "0x36 1x1 0x9"}},
    "CannotStart": {"its topic was made a minute later": {"start_failed": "0x36 1x1 0x9"}},
    "SourceRecordsLost": {"a restart with no loss": {"lost_offsets_total": "0x20 stale _x5 0x20"}},
    "RecordsWaiting": {
        "a trickle of rejects": {WAITING: "0+24x40"},
        "an incident was repaired, and a trickle is left": {WAITING: "12003x39 3", HELD: "12000x39 0"},
        "it was never known": {WAITING: "NaN " * 41, HELD: "NaN " * 41},
    },
    "QuarantineShareHigh": {
        "under one in a hundred": {QUARANTINED: "0+9x40"},
        "one burst": {QUARANTINED: "0x31 2000x9"},
    },
    "DriftWarning": {"it passed": {WARNING: "_x35 1x2 stale"}},
    "FreshnessMissed": {
        "within the percentile": {MISSED: "0+9x40"},
        "no records": {"freshness_seconds_count": "5x40", MISSED: "5x40"},
    },
    "VolumeLow": {
        "the period is not over": {CURRENT: "0x40"},
        "it was only partly counted": {PREVIOUS: "NaN " * 41},
        "at the minimum": {PREVIOUS: "300x40"},
    },
    "VolumeHigh": {"at the maximum": {CURRENT: "1000x40", PREVIOUS: "NaN " * 41}},
    "QuarantineExpiring": {"four days are left": {EXPIRY: "348000x40"}, "nothing waits": {EXPIRY: None}},
    "LagGrowing": {
        "a backlog shrinks": {LAG: "900000-1000x40"},
        "it is seconds of work": {LAG: "2000+100x40", VALIDATED: "0+600000x40"},
        "it is a window's worth": {LAG: "0+20x40", VALIDATED: "0x40"},
    },
    "ContractReloadFailed": {"it was put right": {"contract_reload_failed": "0x30 1x5 0x9"}},
    "ContractNotAdded": {"it was put right": {"unusable_contract_files": "0x30 1x5 0x9"}},
    "SchemaNotRegistered": {"a later try went through": {"unregistered_schemas": "0x33 1x3 0x9"}},
    "WorkersFailing": {
        "two were replaced": {"worker_replacements_total": "0x30 1 2x9"},
        "it was over long ago": {"worker_replacements_total": "0 5 9x40"},
    },
}
ALERTS = {
    rule["alert"].removeprefix("Gatekeeper"): rule
    for rule in YAML(typ="safe").load(RULES / "alerts.yaml")["groups"][0]["rules"]
    if "alert" in rule
}


def gate(instance, changes=(), *, shadow=False, **target):
    """A healthy gate, apart from the changes. None leaves a series out."""
    values = HEALTHY | dict(changes)
    if shadow:
        values["shadow"] = "1" + values["shadow"][1:]
    labels = {"job": "gatekeeper", "instance": instance, "contract": "rides", **target}
    shared = ",".join(f'{name}="{value}"' for name, value in labels.items())
    return [
        {"series": f"kafka_gatekeeper_{name}{{{shared},{own or '}'}", "values": samples.strip()}
        for series, samples in values.items()
        for name, _, own in [series.partition("{")]
        if samples
    ]


def case(name, series, *firing, at=NOW, **more):
    """Each of `firing` is an alert's name and the labels that it has beside, or in place of, its owner's."""
    expected = [
        {"alertname": f"Gatekeeper{alert}", **OWNER, **ALERTS[alert]["labels"], **labels} for alert, labels in firing
    ]
    samples = [
        {"labels": "{" + ",".join(f'{key}="{value}"' for key, value in each.items()) + "}", "value": 1}
        for each in expected
    ]
    query = {"expr": 'sum without (alertstate) (ALERTS{alertstate="firing"})', "eval_time": at, "exp_samples": samples}
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": [query], **more}


@pytest.fixture
def promtool(prometheus_program, tmp_path):
    def run(*cases, every="1m"):
        file = tmp_path / "cases.yaml"
        content = {"rule_files": [str(RULES / "alerts.yaml")], "evaluation_interval": every, "tests": cases}
        file.write_text(json.dumps(content))
        done = subprocess.run([prometheus_program("promtool"), "test", "rules", file], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def test_every_alert_has_cases_for_firing_and_for_staying_quiet():
    assert ALERTS.keys() == FIRING.keys() == QUIET.keys()


@pytest.mark.parametrize("alert", FIRING)
def test_an_alert_fires_once_with_its_owner_and_never_for_a_shadow(promtool, alert):
    """Each arrangement has a namespace of its own, so that one run of the rules tries them all."""
    firing = FIRING[alert]
    trouble = firing.series
    arrangements = {
        "one-gate": [(trouble, False)],
        "beside-a-healthy-shadow": [(trouble, False), ({}, True)],
        "two-replicas": [(trouble, False), (trouble, False)],
        "a-shadow-alone": [(trouble, True)],
        "a-shadow-beside-a-healthy-gate": [(trouble, True), ({}, False)],
    }
    series = [
        each
        for namespace, gates in arrangements.items()
        for number, (changes, shadow) in enumerate(gates)
        for each in gate(f"{namespace}-{number}", changes, shadow=shadow, namespace=namespace)
    ]
    troubled = [{"namespace": namespace} for namespace in list(arrangements)[:3]]
    expected = [(alert, firing.labels | where) for where in troubled]
    expected += [(name, where) for name in firing.also for where in troubled]
    annotations = {"summary": f"rides: {firing.summary}", "runbook_url": f"docs/runbooks.md#gatekeeper{alert.lower()}"}
    if ALERTS[alert]["labels"]["concerns"] == "data":
        annotations["console_url"] = "http://127.0.0.1:9465/rides"
    if alert == "IncidentOpen":
        annotations["cause"] = "unknown"
        annotations["description"] = ALERTS[alert]["annotations"]["description"]
        assert "gatekeeper quarantine repair" in annotations["description"]
    worded = {"exp_labels": OWNER | ALERTS[alert]["labels"] | firing.labels, "exp_annotations": annotations}
    wording = [{"alertname": f"Gatekeeper{alert}", "eval_time": NOW, "exp_alerts": [worded]}]
    alone = [(alert, firing.labels), *((name, {}) for name in firing.also)]

    promtool(
        case("each arrangement", series, *expected),
        case("its wording", gate("a", trouble), *alone, alert_rule_test=wording),
    )


@pytest.mark.parametrize("alert", QUIET)
def test_an_alert_stays_quiet_on_what_only_resembles_its_cause(promtool, alert):
    promtool(*(case(name, gate("a", series)) for name, series in QUIET[alert].items()))


def named(cause, values="1x40", incident="0a1b2c3d", action="quarantine"):
    labels = f'incident="{incident}",field="fare",reason="fail_share",action="{action}",cause="{cause}"'
    return {f"incident_info{{{labels}}}": values}


def paged(name, series, *pages, at=NOW):
    """Each page is an incident's id, its kind of cause, its link, and any further labels."""
    rule, alerts = ALERTS["IncidentOpen"], []
    for incident, cause, link, *more in pages:
        labels = OWNER | rule["labels"] | FIRING["IncidentOpen"].labels | {"incident": incident} | dict(*more)
        words = {"summary": f"rides: {FIRING['IncidentOpen'].summary}", "cause": cause, "console_url": link}
        alerts.append({"exp_labels": labels, "exp_annotations": rule["annotations"] | words})
    test = {"alertname": "GatekeeperIncidentOpen", "eval_time": at, "exp_alerts": alerts}
    return {"name": name, "interval": "1m", "input_series": series, "alert_rule_test": [test]}


def test_an_incidents_page_has_its_id_its_kind_of_cause_and_its_link(promtool):
    released, link = {INCIDENT: "1x40"}, "http://127.0.0.1:9465/rides/"
    known, page = released | named("unit_change"), ("0a1b2c3d", "unit_change", link + "0a1b2c3d")
    at_a, at_b = ({f'console_info{{url="https://{host}.example/gate"}}': "1x40"} for host in "ab")
    promtool(
        paged("one gate", gate("a", known), page),
        paged("beside a released gate", gate("a", known) + gate("b", released), page),
        paged("beside a replica with no guess", gate("a", known) + gate("b", released | named("unknown")), page),
        paged("beside a shadow", gate("a", known) + gate("b", released | named("rename") | at_b, shadow=True), page),
        paged("it only marks", gate("a", named("unit_change", action="mark"))),
        paged(
            "two schemas lack one field",
            gate("a", known | named("rename", incident="ffff0000")),
            page,
            ("ffff0000", "rename", link + "ffff0000"),
        ),
        paged(
            "two namespaces",
            gate("a", known | at_a, namespace="a") + gate("b", released | named("swap") | at_b, namespace="b"),
            ("0a1b2c3d", "unit_change", "https://a.example/gate/rides/0a1b2c3d", {"namespace": "a"}),
            ("0a1b2c3d", "swap", "https://b.example/gate/rides/0a1b2c3d", {"namespace": "b"}),
        ),
    )


def test_an_incident_goes_on_paging_when_its_guess_or_the_consoles_address_changes(promtool):
    """Each changes at the last evaluation, so an alert that began anew would only be pending."""
    before, after = "1x39 stale", "_x40 1"
    guesses = {INCIDENT: "1x40"} | named("unknown", before) | named("unit_change", after)
    moved = {'console_info{url="http://old"}': before, 'console_info{url="http://new"}': after}
    other = {INCIDENT: after} | named("rounding", after)
    promtool(
        paged("one gate", gate("a", guesses | moved), ("0a1b2c3d", "unit_change", "http://new/rides/0a1b2c3d")),
        paged(
            "replicas disagree",
            gate("a", guesses) + gate("b", other),
            ("0a1b2c3d", "rounding", "http://127.0.0.1:9465/rides/0a1b2c3d"),
        ),
    )


def test_waiting_records_alert_from_the_moment_at_which_their_incident_stops_paging(promtool):
    """The incident pages at a single evaluation."""
    series = gate("a", {INCIDENT: "_x38 1 1 stale", WAITING: "0x37 50x9", HELD: "0x37 50x9"})
    page, warning = ("IncidentOpen", FIRING["IncidentOpen"].labels), ("RecordsWaiting", {})
    promtool(
        case("neither is early", series, at="38m"),
        case("it is open", series, page, warning, at="39m"),
        case("it has closed", series, warning),
    )


def test_waiting_records_are_summed_over_partitions_and_outlast_a_restart_or_a_rebalance(promtool):
    other, warning = WAITING.replace("0", "1"), ("RecordsWaiting", {})
    first, second = gate("a", {WAITING: "600x40"}), {WAITING: None, other: "600x40"}
    restart = "12x36 stale NaN NaN NaN"
    promtool(
        case("each has too few alone", first + gate("b", second), warning),
        case("one replica has just gone", first + gate("b", second | {other: "600x38 stale"}), warning),
        case("both report a partition that moves", first + gate("b", {WAITING: "600x40"})),
        case("it is being counted again", gate("a", {WAITING: restart, HELD: restart}), warning),
        case("its new owner finds none", gate("a", {WAITING: "5000x38 stale"}) + gate("b", {WAITING: "_x39 NaN 0"})),
    )


def test_a_gate_is_down_only_when_no_replica_works(promtool):
    failing = {"assigned_partitions": "1x10 " + "stale 0 " * 20, LAST_RECORD: None}
    promtool(
        case("one of two is gone", gate("a", GONE_AFTER_10_MINUTES) + gate("b")),
        case("a spare replica", gate("a", {"assigned_partitions": "0x40"}) + gate("b")),
        case("it fails as it starts", gate("a", failing), ("Down", {})),
    )


def test_a_gate_that_has_been_down_for_days_still_names_its_owner(promtool):
    promtool(case("over a weekend", gate("a", GONE_AFTER_10_MINUTES), ("Down", {}), at="3d"), every="2h")


def test_a_gate_that_is_cut_off_is_waiting_and_neither_down_nor_blaming_the_producer(promtool):
    cut_off = {KAFKA: "0x9 1x40", "assigned_partitions": "1x10 0x40", LAST_RECORD: "540x40"}
    promtool(case("no brokers", gate("a", cut_off), ("Waiting", {"dependency": "kafka"})))


def test_a_loss_found_before_the_first_scrape_pages_for_an_hour(promtool):
    series = gate("a", {"lost_offsets_total": "_x70 7x130"})
    promtool(case("at once", series, ("SourceRecordsLost", {}), at="71m"), case("later", series, at="135m"))


def test_volume_is_the_sum_of_the_replicas_and_unknown_if_one_does_not_know(promtool):
    share = {PREVIOUS: "200x40"}
    promtool(
        case("each has too few alone", gate("a", share) + gate("b", share)),
        case("one is new", gate("a", share) + gate("b", {PREVIOUS: "NaN " * 41})),
    )


def test_a_new_owner_takes_over_the_alerts_even_while_replicas_disagree(promtool):
    new = INFO.replace("rides-backend", "fares")
    old_gate = gate("a", {INFO: "1x30 stale", new: "_x31 1x9"})
    new_gate = gate("b", {INFO: None, new: "_x20 1x20", "halted_partitions": "1x40"})
    one_alert = [{"expr": "count(ALERTS)", "eval_time": "25m", "exp_samples": [{"labels": "{}", "value": 1}]}]
    promtool(
        case("in the rollout", old_gate + new_gate, promql_expr_test=one_alert),
        case("after it", old_gate + new_gate, ("PartitionHalted", {"team": "fares"})),
    )


def test_a_healthy_gate_in_another_namespace_hides_nothing(promtool):
    series = gate("a", GONE_AFTER_10_MINUTES, namespace="live") + gate("b", namespace="staging")
    promtool(case("two namespaces", series, ("Down", {"namespace": "live"})))


@pytest.mark.parametrize(
    ("team", "severity", "concerns", "receivers"),
    [
        ("rides-backend", "page", "data", "rides-pager"),
        ("rides-backend", "warning", "data", "rides-chat"),
        ("rides-backend", "page", "gate", "platform-pager,rides-chat"),
        ("rides-backend", "warning", "gate", "platform-chat,rides-chat"),
        ("unlisted", "page", "data", "platform-pager"),
        ("unlisted", "warning", "data", "platform-chat"),
        ("unlisted", "page", "gate", "platform-pager"),
    ],
)
def test_the_example_routes_by_team_and_severity(prometheus_program, team, severity, concerns, receivers):
    labels = ["alertname=GatekeeperAny", f"team={team}", f"severity={severity}", f"concerns={concerns}"]
    command = [prometheus_program("amtool"), "config", "routes", "test", f"--config.file={RULES / 'alertmanager.yaml'}"]

    done = subprocess.run([*command, *labels], capture_output=True, text=True)

    assert (done.returncode, done.stdout.strip()) == (0, receivers), done.stderr
