"""docker-compose.yml: as Compose reads it, and with its own commands run against the real broker."""

import json
import shutil
import subprocess
from itertools import islice
from pathlib import Path

import pytest

from gatekeeper.demo.hours import generated_hours
from gatekeeper.gate.runner import STOP_WITHIN_S
from tests.deploy.chart import ROOT, documents
from tests.support import web
from tests.support.forms import FormUser
from tests.support.topics import headers_of, read_all, read_avro

CELSIUS_HOURS, FAHRENHEIT_HOURS = 196, 336
COLD_HOURS = 3500
"""Until the first summer, some temperatures in Fahrenheit are within the contract's bounds."""


@pytest.fixture(scope="module")
def configured(tool):
    """Gives the services as `docker compose config` resolves them. It needs no engine."""

    def services(**variables):
        command = [tool("docker-compose"), "--file", ROOT / "docker-compose.yml", "config", "--format", "json"]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)["services"]

    return services


@pytest.fixture(scope="module")
def services(configured):
    return configured()


def mounts(service):
    """The file or folder of this checkout that each path in the container is."""
    return {each["target"]: Path(each["source"]) for each in service.get("volumes", ()) if each["type"] == "bind"}


def test_every_port_is_published_on_loopback_and_every_server_is_checked(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"setup", "producer"}
    assert int(services["gate"]["stop_grace_period"].removesuffix("s")) > STOP_WITHIN_S


def test_prometheus_accepts_its_settings_and_finds_the_alerts(services, prometheus_program, tmp_path):
    for target, source in mounts(services["prometheus"]).items():
        shutil.copy(source, tmp_path / Path(target).relative_to("/etc/prometheus"))
    alerts = documents((ROOT / "rules/alerts.yaml").read_text())[0]["groups"][0]["rules"]

    command = [prometheus_program("promtool"), "check", "config", tmp_path / "prometheus.yml"]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{len(alerts)} rules found" in done.stdout


def test_grafanas_files_lead_to_the_dashboard_and_to_prometheus(services):
    files = mounts(services["grafana"])
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    provisioned = {
        Path(target).parent.name: documents(source.read_text())[0]
        for target, source in files.items()
        if target.startswith("/etc/grafana/provisioning/")
    }
    (provider,) = provisioned["dashboards"]["providers"]
    (datasource,) = provisioned["datasources"]["datasources"]
    (scraping,) = documents(mounts(services["prometheus"])["/etc/prometheus/prometheus.yml"].read_text())

    assert files[home] == ROOT / "rules/dashboard.json"
    assert provider["options"]["path"] == str(Path(home).parent)
    assert datasource["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    assert datasource["jsonData"]["timeInterval"] == scraping["global"]["scrape_interval"]


def test_only_the_proxy_can_reach_the_console(services):
    console = services["console"]

    assert console["network_mode"] == "service:proxy"
    assert console["command"][console["command"].index("--listen") + 1].startswith("127.0.0.1:")
    assert [name for name, each in services.items() if "network_mode" in each] == ["console"]


def test_the_stack_holds_fahrenheit_and_two_operators_repair_it_in_the_console(
    services, configured, containers, kafka, registry, tool
):
    def start(service, *more):
        containers.places |= {target: str(source) for target, source in mounts(service).items()}
        return containers.start([*service["command"], *more], service["environment"])

    def healthy(name):
        return containers.passes(services[name]["healthcheck"]["test"])

    def held():
        return [*map(headers_of, read_all(kafka.bootstrap, "bike.hours.quarantine"))]

    inside = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")[0].partition("://")[2]
    registry_url = f"http://registry:{services['registry']['ports'][0]['target']}"
    containers.places |= {inside: kafka.bootstrap, registry_url: registry.url}
    (scraping,) = documents(mounts(services["prometheus"])["/etc/prometheus/prometheus.yml"].read_text())
    metrics_port = containers.publish(scraping["scrape_configs"][0]["dns_sd_configs"][0]["port"])
    (published,) = services["proxy"]["ports"]
    url = f"http://127.0.0.1:{containers.publish(published['target'])}"
    containers.publish(9466)
    containers.start_proxy(tool("caddy"), mounts(services["proxy"])["/etc/caddy/Caddyfile"].read_text())
    assert published["published"] == str(published["target"])
    assert not healthy("gate")
    assert not healthy("console")

    assert start(services["setup"]).wait() == 0
    assert start(services["producer"], "--count", str(COLD_HOURS), "--rate", "10000").wait() == 0
    # Whether a repair can settle the records at a fault's edges depends on their values, so the edges are fixed.
    producer = start(services["producer"], "--count", str(CELSIUS_HOURS))
    gate = start(services["gate"])
    gate.wait_for(lambda: "partitions_restored" in gate.output and healthy("gate"), 60, "a healthy gate")
    console = start(configured(DEMO_APPROVE_OVER="100")["console"])
    gate.wait_for(lambda: read_all(kafka.bootstrap, "bike.hours.validated"), 60, "validated hours")
    assert producer.wait() == 0
    in_celsius = len(read_all(kafka.bootstrap, "bike.hours"))
    assert producer.output.endswith(f"Sent {in_celsius - COLD_HOURS:,} hours.\n")

    producer = start(
        configured(DEMO_UNIT="fahrenheit")["producer"], "--count", str(FAHRENHEIT_HOURS), "--rate", "10000"
    )
    incident = gate.wait_for(lambda: {each.get("gatekeeper.incident") for each in held()} - {None}, 60, "an incident")
    console.wait_for(lambda: healthy("console"), 60, "the console")

    headers = held()
    assert {each["gatekeeper.field"] for each in headers} == {"temp"}
    # Hours in Celsius that share a window with the change may be held with it, but none is out of range.
    first = next(each for each in headers if each["gatekeeper.reason"] == "out_of_range")
    assert int(first["gatekeeper.source"].rpartition("/")[2]) >= in_celsius
    metrics = web.get(metrics_port, "/metrics")[1]
    assert f'kafka_gatekeeper_console_info{{contract="bike_hours",url="{url}"}} 1' in metrics

    page = f"/bike_hours/{incident.pop()}"
    operator, approver, viewer = (FormUser(url, login=(name, "demo")) for name in ("operator", "approver", "viewer"))
    claims = {"X-Forwarded-User": "operator", "X-Forwarded-Groups": "operators"}
    for stranger in (FormUser(url), FormUser(url, login=("operator", "wrong"))):
        assert stranger.get(page, **claims).status_code == 401
    assert "signed in as viewer, a viewer" in viewer.get("/bike_hours/actions/new?kind=release", **claims).text
    viewer.wait_for(page, "docker compose exec console gatekeeper quarantine")

    assert producer.wait() == 0
    sent = len(read_all(kafka.bootstrap, "bike.hours"))
    outputs = ("bike.hours.validated", "bike.hours.quarantine")
    gate.wait_for(lambda: sum(len(read_all(kafka.bootstrap, each)) for each in outputs) == sent, 60, "every verdict")
    approver.wait_until_done(approver.send(operator.ask_for("repair", page), 'id="approve"'))

    read = read_avro(kafka.bootstrap, registry.url, outputs[0])
    truth = {hour["event_time"]: hour["temp"] for hour in islice(generated_hours(), sent)}
    assert {hour["event_time"]: hour["temp"] for hour in read} == pytest.approx(truth)

    endless = start(services["producer"])
    endless.wait_for(lambda: "Sending" in endless.output, 60, "the producer")
    assert endless.terminate() == 0
    assert f"Sent {len(read_all(kafka.bootstrap, 'bike.hours')) - sent:,} hour" in endless.output
