"""What the chart renders, and what it refuses to."""

import json
import re
import shutil
import subprocess
import tomllib

import pytest

from gatekeeper.gate.runner import STOP_WITHIN_S
from gatekeeper.limits import MAX_WORKERS
from tests.deploy.chart import CHART, CONTRACT, EVERYTHING, EXISTING, LEAST, ROOT, documents, one, template_of

SCHEMA = json.loads((CHART / "values.schema.json").read_text())
(DEFAULTS,) = documents((CHART / "values.yaml").read_text())
MANUAL = (ROOT / "docs/deployment.md").read_text()


def files(**texts):
    return {"contracts": {"files": {name.replace("_", "."): text for name, text in texts.items()}}}


def properties(stated):
    return {"kafka": {"properties": stated}}


@pytest.fixture(scope="module")
def everything(helm):
    return helm.render(EVERYTHING)


def test_the_least_values_need_no_custom_resource(helm):
    kinds = sorted(each["kind"] for each in helm.render())

    assert kinds == ["ConfigMap", "PodDisruptionBudget", "Service", "ServiceAccount", "StatefulSet"]


def test_the_chart_and_the_examples_name_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    examples = MANUAL + (ROOT / "examples/sidecar.yaml").read_text()

    assert documents((CHART / "Chart.yaml").read_text())[0]["appVersion"] == version
    assert set(re.findall(r"kafka-gatekeeper:([\d.]+)", examples)) == {version}


def test_the_manuals_values_render(helm):
    (values,) = documents(re.search(r"```yaml\n# values.yaml\n(.*?)```", MANUAL, re.DOTALL)[1])

    assert {"secretName": values["secrets"][0], "defaultMode": 0o440} in (
        volume.get("secret") for volume in template_of(helm.render(values))["spec"]["volumes"]
    )


def test_the_manuals_values_for_msk_give_every_pod_its_role_and_regions_and_no_registry(helm):
    reference = (ROOT / "docs/reference/settings.md").read_text()
    (values,) = documents(re.search(r"```yaml\n# values.yaml\n(.*?)```", reference, re.DOTALL)[1])

    objects = helm.render({"kafka": {"schemaRegistry": ""}, "console": {"enabled": True}}, values)

    account = one(objects, "ServiceAccount")["metadata"]
    assert list(account["annotations"]) == ["eks.amazonaws.com/role-arn"]
    for pod in (template_of(objects, kind)["spec"] for kind in ("StatefulSet", "Deployment")):
        variables = {each["name"]: each.get("value") for each in pod["containers"][0]["env"]}
        assert pod["serviceAccountName"] == account["name"]
        assert (variables["GATEKEEPER_AWS_MSK_IAM"], variables["AWS_REGION"]) == ("eu-west-1", "eu-west-1")
        assert "GATEKEEPER_SCHEMA_REGISTRY" not in variables


def test_the_schema_knows_exactly_the_keys_that_have_defaults():
    def compare(schema, defaults):
        assert schema["additionalProperties"] is False
        assert schema["properties"].keys() - ({"global", "enabled"} if schema is SCHEMA else set()) == defaults.keys()
        for key, inner in schema["properties"].items():
            if "properties" in inner:
                compare(inner, defaults[key])

    compare(SCHEMA, DEFAULTS)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"gate": {"shaddow": True}}, "shaddow"),
        ({"gate": {"group": None}}, "missing property 'group'"),
        ({"gate": {"workers": 0}}, "workers"),
        ({"gate": {"workers": MAX_WORKERS + 1}}, "workers"),
        ({"resources": {"limit": {"cpu": 1}}}, "limit"),
        ({"terminationGracePeriodSeconds": int(STOP_WITHIN_S)}, "terminationGracePeriodSeconds"),
        ({"image": {"repository": ""}}, "image.repository is needed"),
        ({"kafka": {"bootstrapServers": ""}}, "kafka.bootstrapServers is needed"),
        ({"kafka": {"schemaRegistry": "https://user:password@registry"}}, "schemaRegistry"),
        ({"kafka": {"awsMskIam": True}}, "awsMskIam"),
        ({"awsRegion": "Ireland"}, "awsRegion"),
        (properties({"sasl.password": "in-plain-text"}), "sasl.password would be readable"),
        (properties({"transactional.id": "shared"}), "each pod its own transactional.id"),
        ({"contracts": {"files": None}}, "give either"),
        ({"contracts": {"existingConfigMap": "mine"}}, "give either"),
        ({"contracts": {"run": ["other.yaml"]}}, "other.yaml, which is not in contracts.files"),
        ({"contracts": {"files": {"../up.yaml": CONTRACT}}}, "../up.yaml"),
        ({"contracts": {"files": {"a/b.avsc": "1", "a__b.avsc": "2"}}}, "would both have the key a__b.avsc"),
        (files(rides_yaml="fields: ["), "rides.yaml is not YAML"),
        ({"networkPolicy": {"enabled": True}}, "would cut the gates off"),
        ({"autoscaling": {"enabled": True}}, "autoscaling.prometheusUrl is needed"),
        ({"autoscaling": {"enabled": True, "minReplicas": 9}}, "minReplicas is above"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_the_values_is_refused_by_name(helm, values, words):
    done = helm.run("template", "rides", CHART, values=[LEAST, values])

    assert done.returncode == 1
    assert words in done.stderr


def test_only_a_change_that_a_gate_cannot_load_replaces_its_pods(helm):
    console = {"console": {"enabled": True}}
    before = helm.render(console)
    new_limit = helm.render(console, files(rides_yaml=CONTRACT.replace("5000", "9000")))

    assert template_of(new_limit) == template_of(before)
    assert template_of(new_limit, "Deployment") != template_of(before, "Deployment")
    for change in (
        files(rides_yaml=CONTRACT.replace("topic: rides", "topic: trips")),
        files(trips_yaml=CONTRACT.replace("rides", "trips")),
        properties({"compression.type": "zstd"}),
    ):
        assert template_of(helm.render(change)) != template_of(before)


def test_some_files_of_an_existing_config_map_can_be_run(helm):
    objects = helm.render(EXISTING, {"contracts": {"run": ["rides.yaml"]}})

    pod = template_of(objects)["spec"]
    assert "ConfigMap" not in {each["kind"] for each in objects}
    assert pod["volumes"][0]["configMap"] == {"name": "mine"}
    assert pod["containers"][0]["args"][:2] == ["run", "/etc/gatekeeper/contracts/rides.yaml"]


def test_only_several_workers_change_a_pods_command(helm):
    def arguments(workers):
        return template_of(helm.render({"gate": {"workers": workers}}))["spec"]["containers"][0]["args"]

    assert arguments(1) == arguments(None)
    assert set(arguments(MAX_WORKERS)) - set(arguments(1)) == {f"--workers={MAX_WORKERS}"}


@pytest.mark.parametrize(
    ("workers", "limit", "warned"),
    [
        (1, "300Mi", False),
        (2, "1Gi", False),
        (4, "1Gi", True),
        (4, "1.5G", True),
        (4, "4096Mi", False),
        (4, None, False),
    ],
)
def test_the_notes_warn_of_too_little_memory_for_the_workers(helm, workers, limit, warned):
    values = {"gate": {"workers": workers}, "resources": {"limits": {"memory": limit}}}

    done = helm.run("install", "rides", CHART, "--dry-run=client", values=[LEAST, values])

    assert done.returncode == 0, done.stderr
    assert (f"{workers} workers share a memory limit" in done.stdout) == warned


def test_large_numbers_keep_their_digits(everything):
    (gate,) = template_of(everything)["spec"]["containers"]

    assert "--breaker=1000000" in gate["args"]
    assert "message.max.bytes=2000000\n" in next(
        each["value"] for each in gate["env"] if each["name"] == "GATEKEEPER_X"
    )
    assert one(everything, "ScaledObject")["spec"]["triggers"][0]["metadata"]["threshold"] == "1000000"


def test_long_release_names_stay_apart_and_fit_a_statefulsets_labels(helm):
    names = {one(helm.render(release="r" * 52 + last), "StatefulSet")["metadata"]["name"] for last in "ab"}

    assert [len(name) for name in names] == [52, 52]


def test_a_policy_without_scrapers_lets_nobody_in(helm):
    policy = one(helm.render(EVERYTHING, {"networkPolicy": {"metricsFrom": []}}), "NetworkPolicy")["spec"]

    assert "Ingress" in policy["policyTypes"]
    assert "ingress" not in policy


def test_a_packaged_chart_holds_the_alerts_and_the_dashboard_of_the_rules_folder(helm, tmp_path):
    assert helm.run("package", CHART, "--destination", tmp_path).returncode == 0
    repository = {"prometheusRule": {"repositoryUrl": "https://git.example.com/gate/"}}

    objects = helm.render(EVERYTHING, repository, chart=next(tmp_path.glob("*.tgz")))

    alerts = (ROOT / "rules/alerts.yaml").read_text()
    linked = alerts.replace("runbook_url: docs/", "runbook_url: https://git.example.com/gate/docs/")
    assert linked != alerts
    assert [one(objects, "PrometheusRule")["spec"]] == documents(linked)
    dashboard = (ROOT / "rules/dashboard.json").read_text()
    assert one(objects, "ConfigMap", "-dashboard")["data"] == {"kafka-gatekeeper.json": dashboard}


@pytest.mark.parametrize("part", ["prometheusRule", "dashboard"])
def test_a_checkout_without_links_is_told_so(helm, tmp_path, part):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    for link in (CHART / "files").iterdir():
        (chart / "files" / link.name).write_text(str(link.readlink()))

    done = helm.run("template", "rides", chart, values=[LEAST, {part: {"enabled": True}}])

    assert "clone with core.symlinks=true" in done.stderr


def test_autoscaling_counts_only_the_lag_that_more_gates_would_cure(everything, prometheus_program, tmp_path):
    def series(metric, pod, values, labels=""):
        name = f'kafka_gatekeeper_{metric}{{namespace="streams", contract="rides", pod="rides-{pod}", {labels}}}'
        return {"series": name, "values": values}

    query = one(everything, "ScaledObject")["spec"]["triggers"][0]["metadata"]["query"]
    # A minute each: all is well, the second gate has halted, the first waits for Kafka.
    given = [
        series("lag_records", "gatekeeper-0", "100 100 100", 'partition="0"'),
        series("lag_records", "gatekeeper-1", "20 20 20", 'partition="1"'),
        series("lag_records", "gatekeeper-shadow-0", "7 7 7", 'partition="2"'),
        series("halted_partitions", "gatekeeper-1", "0 1 0"),
        series("waiting", "gatekeeper-0", "0 0 1", 'dependency="kafka"'),
    ]
    expected = [
        {"expr": query, "eval_time": f"{minute}m", "exp_samples": [{"labels": "{}", "value": lag} for lag in lags]}
        for minute, lags in enumerate([[120], [100], []])
    ]
    case = {"interval": "1m", "input_series": given, "promql_expr_test": expected}
    (tmp_path / "test.json").write_text(json.dumps({"tests": [case]}))

    done = subprocess.run(
        [prometheus_program("promtool"), "test", "rules", tmp_path / "test.json"], capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert "replicas" not in one(everything, "StatefulSet")["spec"]
