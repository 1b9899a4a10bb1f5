"""The commands, variables and volumes of the chart's pods and of the sidecar, run against the real broker."""

import json
import re

from prometheus_client.parser import text_string_to_metric_families

from gatekeeper.gate.runner import STOP_WITHIN_S
from tests.deploy.chart import CONTRACT, EXISTING, ROOT, documents, template_of
from tests.servers.oidc import CLIENT_ID, CLIENT_SECRET, OPERATORS, OpenIdProvider
from tests.support import web
from tests.support.child import free_port
from tests.support.forms import FormUser
from tests.support.judging import record
from tests.support.topics import read_all, send_avro

RIDE = record("Ride", city="string", fare="long")
OPERATORS_LABELS = {"container", "endpoint", "instance", "job", "namespace", "pod", "service"}
"""What the Prometheus Operator adds to the targets of a ServiceMonitor."""


def contract_for(topic):
    return re.sub(r"(?m)^(name|topic): rides$", rf"\1: {topic}", CONTRACT) + "window: {max_wait: 100ms}\n"


def send_fares(kafka, registry, topic, *fares, schema=RIDE):
    send_avro(kafka.bootstrap, registry.url, topic, schema, [{"city": "Tura", "fare": fare} for fare in fares])


def wait_for_verdicts(gate, kafka, topic, validated, quarantined):
    def counts():
        return [len(read_all(kafka.bootstrap, f"{topic}.{name}")) for name in ("validated", "quarantine")]

    gate.wait_for(lambda: "partitions_restored" in gate.output, 60, "the gate to start")
    gate.wait_for(lambda: counts() == [validated, quarantined], 60, f"{validated} and {quarantined} verdicts")


def data_of(objects):
    return {each["metadata"]["name"]: each["data"] for each in objects if each["kind"] == "ConfigMap"}


def probes(container, port):
    """Whether each probe that the container has would pass."""
    (served,) = container["ports"]
    stated = {name.removesuffix("Probe"): each["httpGet"] for name, each in container.items() if name.endswith("Probe")}
    assert {each["port"] for each in stated.values()} == {served["name"]}
    return {name: web.answers_ok(port, each["path"]) for name, each in stated.items()}


def test_a_pod_logs_in_reloads_outlasts_an_outage_and_stops(helm, containers, kafka, registry, topic):
    login, group = kafka.add_user(topic, "its-password"), f"gatekeeper.{topic}"
    kafka.create_topic(topic)
    kafka.allow(topic, "topic", topic, "all", prefixed=True)
    kafka.allow(topic, "group", group, "read")
    # No other id is allowed, so any verdict proves this one.
    kafka.allow(topic, "transactional_id", f"{group}.streams.rides-gatekeeper-0", "write")
    secret = {"kafka-login": {"password": "its-password", "ca.pem": kafka.ca_file.read_text()}}
    login["sasl.password"] = "${file:/etc/gatekeeper/secrets/kafka-login/password}"
    login["ssl.ca.location"] = "/etc/gatekeeper/secrets/kafka-login/ca.pem"
    connection = {"bootstrapServers": login.pop("bootstrap.servers"), "schemaRegistry": registry.url}

    def render(contract):
        files = {"contracts/rides.yaml": f"{contract}reader_schemas: [../rides.avsc]\n", "rides.avsc": json.dumps(RIDE)}
        values = {"kafka": connection | {"properties": login}, "secrets": [*secret], "contracts": {"files": files}}
        parts = {"serviceMonitor": {"enabled": True}, "console": {"enabled": True}}
        return helm.render({"contracts": {"files": None}}, values, parts)

    objects = render(contract_for(topic))
    pod = template_of(objects)["spec"]
    (container,) = pod["containers"]
    port = containers.publish(container["ports"][0]["containerPort"])
    send_fares(kafka, registry, topic, 100, 7000)
    gate = containers.start_in_pod(pod, "gate", data_of(objects) | secret, "rides-gatekeeper-0")
    wait_for_verdicts(gate, kafka, topic, 1, 1)
    assert probes(container, port) == {"startup": True, "liveness": True, "readiness": True}

    console_port, console_pod = containers.publish(9465), template_of(objects, "Deployment")["spec"]
    console = containers.start_in_pod(console_pod, "console", data_of(objects) | secret, "rides-gatekeeper-console")
    containers.mount(pod, container, data_of(render(contract_for(topic).replace("5000", "9000"))) | secret)
    gate.wait_for(lambda: "contract_reloaded" in gate.output, 30, "the new contract")
    console.wait_for(lambda: web.answers_ok(console_port, "/"), 60, "the console")
    visitor = FormUser(f"http://127.0.0.1:{console_port}")
    problem = re.search(rf'href="(/{topic}/[0-9a-f]+)"', visitor.wait_for("/", "out_of_range"))[1]
    visitor.wait_for(problem, "kubectl --namespace streams exec deployment/rides-gatekeeper-console -- gatekeeper ")

    registry.fail(503, only=lambda _, path: path.startswith("/schemas/"))
    send_fares(kafka, registry, topic, 7000, schema=RIDE | {"doc": "A schema that the gate has to ask for."})
    gate.wait_for(lambda: '"waiting"' in gate.output and not probes(container, port)["readiness"], 30, "the outage")
    assert probes(container, port) == {"startup": True, "liveness": True, "readiness": False}
    families = text_string_to_metric_families(web.get(port, "/metrics")[1])
    labels = {label for family in families for sample in family.samples for label in sample.labels}
    assert "dependency" in labels
    assert labels.isdisjoint(OPERATORS_LABELS)
    registry.heal()
    wait_for_verdicts(gate, kafka, topic, 2, 1)

    assert pod["terminationGracePeriodSeconds"] > STOP_WITHIN_S
    assert gate.terminate(pod["terminationGracePeriodSeconds"]) == 0


def test_a_shared_console_passes_its_probes_without_kafka_and_keeps_a_session_over_a_restart(helm, containers):
    port = containers.publish(9465)
    secret = {"console-login": {"client-secret": CLIENT_SECRET, "session-key": "k" * 32 + "\n"}}
    with OpenIdProvider() as provider:
        console = {
            "enabled": True,
            "service": {"enabled": True},
            "publicUrl": "http://127.0.0.1:9465",
            "oidc": {"issuer": provider.issuer, "clientId": CLIENT_ID, "scopes": ["email"], "nameClaim": "sub"},
            "existingSecret": "console-login",
            "actions": True,
            "approveOver": 0,
            "operators": [OPERATORS],
            "viewers": ["analysts"],
        }
        away = f"127.0.0.1:{free_port()}"
        objects = helm.render(
            {"console": console, "kafka": {"bootstrapServers": away, "schemaRegistry": f"http://{away}"}}
        )
        pod = template_of(objects, "Deployment")["spec"]

        def start():
            started = containers.start_in_pod(pod, "console", data_of(objects) | secret, "rides-gatekeeper-console")
            started.wait_for(lambda: all(probes(pod["containers"][0], port).values()), 60, "the probes to pass")
            return started

        first, url = start(), f"http://127.0.0.1:{port}"
        asha = FormUser(url, provider.sign_in(f"{url}/", "asha"))
    assert first.terminate(pod["terminationGracePeriodSeconds"]) == 0
    start()

    form = asha.get("/rides/actions/new?kind=dismiss")
    assert (form.status_code, form.history) == (200, [])
    assert probes(pod["containers"][0], port).keys() == {"startup", "liveness", "readiness"}
    by_service = asha.session.get(
        f"{url}/", headers={"Host": "rides-gatekeeper-console.streams:9465"}, allow_redirects=False
    )
    assert by_service.status_code != 421


def test_a_static_member_takes_its_partitions_back_at_once_after_a_crash(helm, containers, kafka, registry, topic):
    kafka.create_topic(topic)
    values = {
        "kafka": {"bootstrapServers": kafka.bootstrap, "schemaRegistry": registry.url},
        # Longer than the test waits, so the second gate cannot be getting the partitions by a timeout.
        "staticMembership": {"enabled": True, "sessionTimeoutSeconds": 200},
        "clusterName": "east",
    }
    pod, sources = template_of(helm.render(EXISTING, values))["spec"], {"mine": {"rides.yaml": contract_for(topic)}}
    containers.publish(9464)

    for life in (1, 2):
        send_fares(kafka, registry, topic, 100)
        gate = containers.start_in_pod(pod, "gate", sources, "rides-gatekeeper-0")
        wait_for_verdicts(gate, kafka, topic, life, 0)
        gate.kill()

    (group,) = kafka.admin.describe_consumer_groups([f"gatekeeper.{topic}"]).values()
    assert [member.group_instance_id for member in group.result(30).members] == ["east.streams.rides-gatekeeper-0"]


def test_a_pods_workers_have_ids_of_their_own_and_pass_its_probes(helm, containers, kafka, registry, topic):
    login, group = kafka.add_user(topic, "its-password"), f"gatekeeper.{topic}"
    kafka.create_topic(topic, 2)
    kafka.allow(topic, "topic", topic, "all", prefixed=True)
    kafka.allow(topic, "group", group, "read")
    # A worker with any other id would be refused, and end the command.
    for index in (0, 1):
        kafka.allow(topic, "transactional_id", f"{group}.streams.rides-gatekeeper-0.{index}", "write")
    login["sasl.password"] = "${file:/etc/gatekeeper/secrets/kafka-login/password}"
    connection = {"bootstrapServers": login.pop("bootstrap.servers"), "schemaRegistry": registry.url}
    values = {"kafka": connection | {"properties": login}, "secrets": ["kafka-login"], "gate": {"workers": 2}}
    pod = template_of(helm.render(EXISTING, values))["spec"]
    sources = {"mine": {"rides.yaml": contract_for(topic)}, "kafka-login": {"password": "its-password"}}
    port = containers.publish(9464)
    send_fares(kafka, registry, topic, 100, 7000)

    gate = containers.start_in_pod(pod, "gate", sources, "rides-gatekeeper-0")

    gate.wait_for(lambda: all(probes(pod["containers"][0], port).values()), 60, "the probes to pass")
    wait_for_verdicts(gate, kafka, topic, 1, 1)
    assert "kafka_gatekeeper_workers_running 2.0" in web.get(port, "/metrics")[1]
    assert gate.terminate(pod["terminationGracePeriodSeconds"]) == 0


def test_the_sidecar_fills_the_topic_that_its_consumer_reads(containers, kafka, registry, topic):
    objects = documents((ROOT / "examples/sidecar.yaml").read_text().replace("rides", topic))
    pod = template_of(objects, "Deployment")["spec"]
    consumer, sidecar = pod["containers"]
    containers.places |= {"kafka:9092": kafka.bootstrap, "http://registry:8081": registry.url}
    port = containers.publish(sidecar["ports"][0]["containerPort"])
    kafka.create_topic(topic)
    send_fares(kafka, registry, topic, 100, 200, 7000)

    gate = containers.start_in_pod(pod, "gate", data_of(objects), "pricing-5d8f-x2x")

    wait_for_verdicts(gate, kafka, topic, 2, 1)
    assert len(read_all(kafka.bootstrap, consumer["env"][0]["value"])) == 2
    assert probes(sidecar, port) == {"liveness": True}
    assert pod["terminationGracePeriodSeconds"] > STOP_WITHIN_S
