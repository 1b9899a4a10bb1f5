"""Clusters and registries that ask who is calling, and secrets that stay secret."""

import base64
import json
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.connection import connect
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.registry.http import RegistryError
from tests.servers.certificates import Authority
from tests.support.stream import READING, offsets, readings

PASSWORD = "correct-horse-battery"


def basic(user):
    return "Basic " + base64.b64encode(f"{user}:{PASSWORD}".encode()).decode()


@contextmanager
def answering(answer, tls=None):
    """A loopback server. `answer` turns a request's Authorization header into a status and a JSON body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = answer(self.headers.get("Authorization"))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def logged_in(stream, properties):
    """Keywords and flags for a gate that has only these properties, with its password in a file of its own."""
    if "sasl.password" in properties:
        (stream.folder / "password").write_text(properties["sasl.password"] + "\n")
        properties = properties | {"sasl.password": f"${{file:{stream.folder / 'password'}}}"}
    file = stream.folder / "client.properties"
    file.write_text("# a comment\n" + "".join(f"{key} = {value}\n" for key, value in properties.items()))
    return ["--kafka-config", file]


def grant_what_the_plan_requires(stream, user, *flags):
    (plan,) = stream.report("run", "--plan", *flags)["plans"]
    for acl in plan["acls"]:
        if not acl["optional_for"]:
            stream.kafka.allow(user, acl["resource"], acl["name"], *acl["operations"], prefixed=acl["prefixed"])
    return plan


@pytest.mark.parametrize("login", ["scram", "mtls"])
def test_the_plans_required_acls_are_enough_once_the_topics_it_names_exist(stream, kafka, login):
    stream.create().send(readings([1, 500]))
    user = stream.topic
    flags = logged_in(stream, kafka.add_user(user, PASSWORD) if login == "scram" else kafka.add_certificate_user(user))
    plan = grant_what_the_plan_requires(stream, user)

    refused = stream.run(*flags, bootstrap=None, exit_code=3)
    for topic in plan["topics"]:
        assert f"--create --topic {topic['name']} --partitions 1" in refused.output
        kafka.create_topic(topic["name"], topic["partitions"], topic["config"])
    process = stream.run(*flags, bootstrap=None)

    assert (offsets(stream.validated()), offsets(stream.quarantined())) == ([0], [1])
    assert PASSWORD not in refused.output + process.output


@contextmanager
def token_endpoint(user):
    """Gives an unsigned token for the user to a client that knows the password."""

    def encoded(part):
        return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")

    def answer(authorization):
        claims = {"sub": user, "iat": int(time.time()) - 1, "exp": int(time.time()) + 3600}
        known = authorization == basic(user)
        return (200, {"access_token": f"{encoded({'alg': 'none'})}.{encoded(claims)}."}) if known else (401, {})

    with answering(answer) as port:
        yield f"http://127.0.0.1:{port}/token"


@pytest.mark.parametrize("mechanism", ["PLAIN", "OAUTHBEARER"])
def test_the_other_sasl_mechanisms_log_in_too(stream, kafka, mechanism):
    stream.create().run()
    stream.send(readings([1, 500]))
    user = "plain" if mechanism == "PLAIN" else stream.topic
    grant_what_the_plan_requires(stream, user)
    secure = {"security.protocol": "SASL_SSL", "ssl.ca.location": kafka.ca_file, "sasl.mechanism": mechanism}

    with token_endpoint(user) as url:
        oauth = {"method": "oidc", "client.id": user, "client.secret": PASSWORD, "token.endpoint.url": url}
        login = {f"sasl.oauthbearer.{key}": value for key, value in oauth.items()}
        login = {"sasl.username": user, "sasl.password": "plain-password"} if mechanism == "PLAIN" else login
        stream.run(*logged_in(stream, secure | login), bootstrap=kafka.secure_bootstrap)

    assert (offsets(stream.validated()), offsets(stream.quarantined())) == ([0], [1])


def test_a_shadow_needs_no_write_acl(stream, kafka):
    stream.create().send(readings([1, 500]))
    flags = logged_in(stream, kafka.add_user(stream.topic, PASSWORD))
    plan = grant_what_the_plan_requires(stream, stream.topic, "--shadow")

    process = stream.run("--shadow", *flags, bootstrap=None)

    assert {operation for acl in plan["acls"] for operation in acl["operations"]} == {"read"}
    totals = [(line["validated"], line["quarantined"], line["reasons"]) for line in process.logs("stopped")]
    assert totals == [(1, 1, {"out_of_range level": 1})]


@pytest.mark.parametrize("withheld", ["group", "transactional_id", ".validated", ".gatekeeper-state", "source"])
def test_a_missing_acl_stops_the_gate_with_its_name_and_loses_nothing(stream, kafka, withheld):
    stream.create().run()
    stream.send(readings([1]))
    flags = logged_in(stream, kafka.add_user(stream.topic, PASSWORD))
    for acl in stream.report("run", "--plan")["plans"][0]["acls"]:
        this = withheld in (acl["resource"], acl["name"].removeprefix(stream.topic) or "source")
        if not acl["optional_for"]:
            operations = ["describe"] if this else acl["operations"]
            kafka.allow(stream.topic, acl["resource"], acl["name"], *operations, prefixed=acl["prefixed"])

    refused = stream.run(*flags, bootstrap=None, exit_code=3)
    stream.run()

    assert "--plan` lists the ACLs" in refused.output
    assert offsets(stream.validated()) == [0]


def test_a_wrong_password_is_named_as_the_cause_and_not_shown(stream, kafka):
    stream.create()
    properties = kafka.add_user(stream.topic, PASSWORD) | {"sasl.password": "wrong-but-secret"}

    output = stream.run(*logged_in(stream, properties), bootstrap=None, exit_code=3).output

    assert "uthentication" in output
    assert "wrong-but-secret" not in output


@contextmanager
def guarded_registry(folder, authorization):
    """Serves one schema over TLS, to a client with this Authorization header or, if that is None, a certificate."""

    def answer(given):
        known = given == authorization
        return (200, {"schema": json.dumps(READING)}) if known else (401, {"error_code": 401, "message": given})

    authority = Authority(folder)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.ca_file)
    context.load_cert_chain(authority.issue("registry"))
    context.verify_mode = ssl.CERT_NONE if authorization else ssl.CERT_REQUIRED
    with answering(answer, context) as port:
        yield f"https://127.0.0.1:{port}", authority


@pytest.mark.parametrize(
    ("authorization", "login"),
    [
        (basic("gate"), "basic.auth.user.info=gate:${env:SECRET}"),
        (f"Bearer {PASSWORD}", "schema.registry.bearer.auth.token=${env:SECRET}"),
        (None, "schema.registry.ssl.certificate.location={certificate}"),
    ],
    ids=["basic", "bearer", "mtls"],
)
def test_the_registry_is_reached_with_its_login_and_not_without(tmp_path, monkeypatch, authorization, login):
    monkeypatch.setenv("SECRET", PASSWORD)
    with guarded_registry(tmp_path, authorization) as (url, authority):
        trust = f"schema.registry.ssl.ca.location={authority.ca_file}"
        login = login.replace("{certificate}", str(authority.issue("gate")))

        assert Registry(connect("unused:1", url, None, [trust, login]), "t").lookup(1).name == "Reading"
        with pytest.raises(RegistryError):
            Registry(connect("unused:1", url, None, [trust]), "t").lookup(1)


def test_a_secret_that_the_registry_echoes_is_blanked_out(tmp_path):
    with guarded_registry(tmp_path, "Bearer another") as (url, authority):
        properties = [f"schema.registry.ssl.ca.location={authority.ca_file}", f"bearer.auth.token={PASSWORD}"]

        with pytest.raises(RegistryError, match=r"^the registry answered 401: Bearer \*\*\* \(asked for schema 1\)$"):
            Registry(connect("unused:1", url, None, properties), "t").lookup(1)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ("enable.auto.commit=true", "the property enable.auto.commit is Gatekeeper's to set"),
        ("isolation.level=read_uncommitted", "the delivery guarantee depends on it"),
        ("group.id=mine", "use --group"),
        ("sasl.password=${env:NOT_SET_ANYWHERE}", "the variable NOT_SET_ANYWHERE, which is not set"),
        ("sasl.password=${file:/no/such/file}", "/no/such/file cannot be read"),
        ("max.poll.interval.ms=5m", "must be a whole number"),
        (PASSWORD, "-X: a property is not written as key=value\n  hint: put each on one line$"),
    ],
)
def test_a_property_that_cannot_work_is_refused_before_anything_is_contacted(given, complaint):
    with pytest.raises(UnusableInput, match=complaint):
        connect("unused:1", None, None, [given])
