"""The console in the chart: how it is reached, who may use it, and what is refused as unsafe."""

import json
import re
import shutil

import pytest

from tests.deploy.chart import CHART, EVERYTHING, LEAST, ROOT, SIGNED_IN, documents, one, template_of

SERVED = {"service": {"enabled": True}}
PROXY = {"trustedProxy": {"addresses": ["10.4.0.0/16"]}}
OIDC = {key: SIGNED_IN["console"][key] for key in ("oidc", "existingSecret", "publicUrl")}
INGRESS = {"ingress": {"enabled": True}, "publicUrl": "https://gatekeeper.example.com"}
ACTING = {"actions": True, "operators": ["on-call"]}


def console(values):
    return {"console": {"enabled": True} | values}


def container(objects, kind="Deployment"):
    (found,) = template_of(objects, kind)["spec"]["containers"]
    return found


def variables(objects, kind="Deployment"):
    return {each["name"]: each.get("value") or each["valueFrom"] for each in container(objects, kind)["env"]}


@pytest.fixture(scope="module")
def signed_in(helm):
    return helm.render(EVERYTHING, SIGNED_IN)


def test_enabled_alone_gives_a_read_only_console_on_loopback(helm):
    objects = helm.render(console({}))

    assert [each["kind"] for each in objects if each["metadata"]["name"].endswith("-console")] == ["Deployment"]
    assert container(objects)["args"] == ["console", "/etc/gatekeeper/contracts/rides.yaml", "--listen=127.0.0.1:9465"]
    assert [key for key in container(objects) if key.endswith("Probe")] == []
    assert "GATEKEEPER_CONSOLE_URL" not in variables(objects, "StatefulSet")


def test_an_upgrade_that_reuses_the_first_releases_values_renders_the_same(helm, tmp_path):
    """`--reuse-values` takes the installed chart's defaults in place of this one's."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    (defaults,) = documents((CHART / "values.yaml").read_text())
    defaults["console"] = {key: defaults["console"][key] for key in ("enabled", "resources")}
    defaults["networkPolicy"] = {key: defaults["networkPolicy"][key] for key in ("enabled", "metricsFrom", "egress")}
    (chart / "values.yaml").write_text(json.dumps(defaults))

    for values in ({}, console(ACTING | PROXY | SERVED) | {"networkPolicy": {"enabled": False}}):
        assert helm.render(EVERYTHING, values, chart=chart) == helm.render(EVERYTHING, values)


def test_the_ingress_leads_through_the_service_to_the_pod_and_alerts_link_to_it(signed_in):
    ingress, service = one(signed_in, "Ingress")["spec"], one(signed_in, "Service", "-console")
    (rule,), (port,) = ingress["rules"], service["spec"]["ports"]

    assert ingress["tls"] == [{"hosts": ["gatekeeper.example.com"], "secretName": "console-tls"}]
    assert rule["host"] == "gatekeeper.example.com"
    backend = {"name": service["metadata"]["name"], "port": {"name": port["name"]}}
    assert [(each["path"], each["backend"]["service"]) for each in rule["http"]["paths"]] == [("/", backend)]
    assert service["spec"]["selector"].items() <= template_of(signed_in, "Deployment")["metadata"]["labels"].items()
    assert container(signed_in)["ports"] == [{"name": port["targetPort"], "containerPort": 9465}]
    assert "--listen=[::]:9465" in container(signed_in)["args"]
    assert variables(signed_in, "StatefulSet")["GATEKEEPER_CONSOLE_URL"] == "https://Gatekeeper.example.com"


def test_each_setting_becomes_its_flag_and_no_secret_is_in_the_spec(signed_in):
    assert {
        "--actions",
        "--approve-over=1000000",
        "--allow-host=rides-gatekeeper-console.streams.svc",
        "--operators=on-call",
        "--operators=Data platform: leads",
        "--viewers=staff",
        "--oidc-scope=roles",
        "--role-claim=roles",
        "--name-claim=upn",
    } <= set(container(signed_in)["args"])
    assert [variables(signed_in)[f"GATEKEEPER_{name}"] for name in ("SESSION_KEY", "OIDC_CLIENT_SECRET")] == [
        {"secretKeyRef": {"name": "console-login", "key": key}} for key in ("session-key", "client-secret")
    ]
    prefix = f"kubectl --namespace streams exec deployment/{one(signed_in, 'Deployment')['metadata']['name']} --"
    assert variables(signed_in)["GATEKEEPER_COMMAND_PREFIX"] == prefix


@pytest.mark.parametrize(("page", "name"), [("deployment", "console"), ("reference/settings", "proxy")])
def test_the_manuals_values_give_a_console_with_actions(helm, page, name):
    text = (ROOT / f"docs/{page}.md").read_text()
    (values,) = documents(re.search(rf"```yaml\n# {name}.yaml\n(.*?)```", text, re.DOTALL)[1])

    assert {"--actions", "--listen=0.0.0.0:9465"} <= set(container(helm.render(values))["args"])


def test_a_count_of_zero_asks_for_approval_of_everything(helm):
    assert "--approve-over=0" in container(helm.render(console(ACTING | PROXY | {"approveOver": 0})))["args"]


def test_with_a_login_of_its_own_neither_pod_holds_the_others(signed_in):
    gate, own = (json.dumps(template_of(signed_in, kind)["spec"]) for kind in ("StatefulSet", "Deployment"))
    of_gates = ["kafka-login", "registry-login", '"serviceAccountName": "rides-gatekeeper"']
    of_console = ["console-kafka", "console-login", "SSL_CERT_DIR", '"serviceAccountName": "console"']

    assert [word for word in of_gates + of_console if word in gate] == of_gates
    assert [word for word in of_gates + of_console if word in own] == of_console


def test_the_consoles_policy_opens_nothing_for_the_gates(helm, signed_in):
    policy, stated = one(signed_in, "NetworkPolicy", "-console")["spec"], SIGNED_IN["networkPolicy"]

    assert policy["podSelector"] == one(signed_in, "Deployment")["spec"]["selector"]
    assert policy["ingress"] == [{"from": stated["consoleFrom"], "ports": [{"port": 9465, "protocol": "TCP"}]}]
    assert policy["egress"] == stated["consoleEgress"]
    assert one(signed_in, "NetworkPolicy", "-gatekeeper") == one(helm.render(EVERYTHING), "NetworkPolicy")


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"actions": True} | SERVED, "no sign-in, would let whoever reaches it rewrite records"),
        ({"actions": True} | INGRESS, "no sign-in, would let whoever"),
        ({"actions": True, "publicUrl": "https://gatekeeper.example.com"}, "no sign-in, would"),
        ({"actions": True, "approveOver": 0}, "approveOver needs sign-in"),
        ({"viewers": ["staff"]}, "keep nobody out without sign-in"),
        ({"actions": True} | PROXY, "needs console.operators"),
        ({"approveOver": 5} | PROXY, "nothing to approve"),
        (OIDC | PROXY, "give either console.oidc or"),
        (OIDC | {"oidc": {"clientId": "gatekeeper"}}, "needs both issuer and clientId"),
        (OIDC | {"oidc": {"clientId": "a", "issuer": "http://login.example.com"}}, "issuer must be https"),
        (OIDC | {"oidc": OIDC["oidc"] | {"clientSecret": "in-plain-text"}}, "clientSecret"),
        (OIDC | {"publicUrl": ""}, "oidc needs console.publicUrl"),
        (OIDC | {"existingSecret": ""}, "needs console.existingSecret"),
        (OIDC | INGRESS | {"publicUrl": "http://gatekeeper.example.com"}, "must be https for an Ingress"),
        (INGRESS | {"publicUrl": "https://192.0.2.1"}, "needs console.publicUrl with a host name"),
        ({"publicUrl": "https://example.com/gatekeeper"}, "needs the root of a host name"),
        (PROXY | INGRESS, "would pass on any name that a browser sends"),
        ({"trustedProxy": {"addresses": ["::/0"]}}, "::/0 would let anyone name any user"),
        ({"trustedProxy": {"addresses": ["proxy"]}}, "addresses"),
        ({"kafka": {"properties": {"sasl.password": "plain"}}}, "console.kafka.properties: sasl.password would be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_unsafe_or_cannot_work_is_refused_by_name(helm, values, words):
    done = helm.run("template", "rides", CHART, values=[LEAST, console(values)])

    assert done.returncode == 1
    assert words in done.stderr


def test_a_policy_that_would_shut_everyone_out_of_the_service_is_refused(helm):
    done = helm.run("template", "rides", CHART, values=[LEAST, EVERYTHING, console(SERVED)])

    assert "networkPolicy.consoleFrom is empty" in done.stderr


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"actions": True, "publicUrl": "http://localhost:9465"}, "logs deployment/rides-gatekeeper-console"),
        (SERVED, "WARNING: it has no sign-in"),
        (PROXY | INGRESS | {"ingress": {"enabled": True, "signsUsersIn": True}}, "10.4.0.0/16 can name any user"),
        (OIDC | INGRESS, "allow the redirect to https://gatekeeper.example.com/-/callback"),
    ],
    ids=["link", "open", "proxy", "oidc"],
)
def test_the_notes_say_what_is_left_to_do_or_to_beware_of(helm, values, words):
    done = helm.run("install", "rides", CHART, "--dry-run=client", values=[LEAST, console(values)])

    assert words in done.stdout.partition("\nNOTES:")[2], done.stderr
