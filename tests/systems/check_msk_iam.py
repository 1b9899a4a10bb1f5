"""Signing in by IAM to a real broker that checks tokens as MSK does, with credentials that last for seconds."""

import re
import subprocess
import sys

import pytest

from tests.servers.msk import REGION, SECRETS, CredentialSource, msk_kafka, use_only
from tests.support.stream import LEVEL_RULES, offsets, readings


@pytest.fixture(scope="module")
def kafka(jvm):
    with msk_kafka() as server:
        yield server


@pytest.fixture
def source(monkeypatch):
    with CredentialSource(life_s=8) as server:
        use_only(monkeypatch, server.as_container())
        yield server


def flags(kafka, region=REGION):
    trust = f"ssl.ca.location={kafka.ca_file}"
    return ["--bootstrap-servers", kafka.secure_bootstrap, "--aws-msk-iam", region, "-X", trust]


def keys_let_in(kafka, since=0):
    return set(re.findall(r"MSK let in: \S+ with (\w+)", kafka.log_file.read_text()[since:]))


def members_of(stream):
    return stream.kafka.admin.describe_consumer_groups([stream.group])[stream.group].result(30).members


def assert_discreet(output):
    assert [each for each in (*SECRETS, "Traceback") if each in output] == []


class Traffic:
    """A good record and a bad one at a time."""

    def __init__(self, stream):
        self.stream, self.sent = stream, 0

    def send(self):
        self.stream.send(readings([1, 500], self.sent))
        self.sent += 2

    def flow_until(self, process, condition):
        def step():
            self.send()
            return condition()

        process.wait_for(step, 120, "traffic to bring it about")

    def assert_each_judged_once(self, process):
        stream = self.stream
        process.wait_for(lambda: len(stream.validated()) + len(stream.quarantined()) >= self.sent, 120, "every verdict")
        assert offsets(stream.validated()) == list(range(0, self.sent, 2))
        assert offsets(stream.quarantined()) == list(range(1, self.sent, 2))


@pytest.mark.parametrize("origin", ["container", "web identity"])
def test_records_flow_across_refreshes_without_a_wait(stream, kafka, source, monkeypatch, origin):
    if origin == "web identity":
        use_only(monkeypatch, source.as_web_identity(stream.folder))
    traffic, logged = Traffic(stream.create()), len(kafka.log_file.read_text())
    process = stream.start(*flags(kafka), bootstrap=None).wait_ready()

    traffic.flow_until(process, lambda: len(keys_let_in(kafka, logged)) >= 6)

    traffic.assert_each_judged_once(process)
    assert "MSK refused" not in kafka.log_file.read_text()[logged:]
    assert process.logs("waiting") + process.logs("batch_aborted") + process.logs("clients_replaced") == []
    assert process.terminate() == 0
    assert_discreet(process.output)


def test_each_worker_signs_in_for_itself(stream, kafka, source):
    traffic = Traffic(stream.create(partitions=1))
    process = stream.start(*flags(kafka), "--workers", 2, bootstrap=None).wait_ready()

    traffic.send()

    traffic.assert_each_judged_once(process)
    assert len(members_of(stream)) == 2
    assert process.terminate() == 0
    assert_discreet(process.output)


@pytest.mark.parametrize(("state", "cause"), [("failing", "the agent is unwell"), ("hanging", "does not answer")])
def test_a_spell_without_credentials_is_a_wait_that_ends_by_itself(stream, kafka, source, monkeypatch, state, cause):
    if state == "hanging":
        # A container's endpoint is given up after seconds, and STS only after minutes.
        use_only(monkeypatch, source.as_web_identity(stream.folder))
    traffic = Traffic(stream.create())
    process = stream.start(*flags(kafka), bootstrap=None).wait_ready()
    traffic.flow_until(process, lambda: process.metric("records_total"))

    source.state = state
    traffic.flow_until(process, lambda: cause in process.get("/readyz")[1])
    process.wait_for(lambda: not members_of(stream), 120, "the gate to lose its place in the group")
    traffic.send()
    assert (process.get("/readyz")[0], process.get("/healthz")[0]) == (503, 200)
    assert cause in process.get("/readyz")[1]
    assert process.metric("waiting", dependency="kafka") == 1
    assert cause in process.logs("credentials_not_renewed")[0]["error"]
    assert [line for line in process.logs("waiting") if cause in line["error"]]
    source.state = "up"

    traffic.assert_each_judged_once(process)
    process.wait_ready()
    assert process.logs("credentials_renewed")
    assert process.logs("stalled") + process.logs("contract_failed") == []
    assert process.terminate() == 0
    assert_discreet(process.output)


def test_revoked_keys_are_replaced_and_cost_no_record(stream, kafka, source):
    traffic = Traffic(stream.create())
    process = stream.start(*flags(kafka), bootstrap=None).wait_ready()

    source.state = "revoked"
    traffic.flow_until(process, lambda: "Access denied" in process.get("/readyz")[1])
    source.state = "up"

    traffic.assert_each_judged_once(process)
    process.wait_ready()
    assert_discreet(process.output)


def test_a_gate_without_credentials_stops_when_it_is_told_to(stream, kafka, source):
    traffic = Traffic(stream.create())
    process = stream.start(*flags(kafka), bootstrap=None).wait_ready()
    source.state, logged = "failing", len(kafka.log_file.read_text())
    traffic.flow_until(process, lambda: "MSK refused: expired" in kafka.log_file.read_text()[logged:])

    assert process.terminate(40) == 0, process.output
    traffic.assert_each_judged_once(stream.start())


def test_a_start_without_credentials_exits_unless_it_is_to_wait(stream, kafka, source):
    traffic, source.state = Traffic(stream.create()), "failing"
    traffic.send()

    refused = stream.run(*flags(kafka), bootstrap=None, exit_code=3)
    process = stream.start("--wait", *flags(kafka), bootstrap=None)
    process.wait_for(lambda: process.logs("waiting"), 60, "the wait")
    assert "the agent is unwell" in process.get("/readyz")[1]
    source.state = "up"

    traffic.assert_each_judged_once(process.wait_ready())
    assert "the agent is unwell" in refused.output
    assert_discreet(refused.output + process.output)


def test_the_other_commands_sign_in_too(stream, kafka, source):
    source.life_s = 3600
    stream.create().send(readings([1, 500, 600]))
    connection = [*flags(kafka), "--schema-registry", stream.registry.url]
    output = stream.run(*flags(kafka), "-X", "debug=security,broker,conf", bootstrap=None).output

    def command(*words, exit_code=0):
        given = source.given
        said = stream.command(*words, *connection, connect=False, exit_code=exit_code)
        assert source.given == given + 1
        return said

    output += command("quarantine", "list")
    stream.rewrite(LEVEL_RULES.replace("max: 100", "max: 550"))
    output += command("quarantine", "redrive", "--apply", exit_code=1)
    output += command("audit")
    assert offsets(stream.validated()) == [0, 1]
    stream.send(readings([number % 97 for number in range(2000)], 3))
    learn = [sys.executable, "-m", "gatekeeper", "learn", "--topic", stream.topic, "-o", "learned.yaml", *connection]
    learned = subprocess.run(learn, capture_output=True, text=True, timeout=120, cwd=stream.folder)

    assert learned.returncode == 0, learned.stderr
    assert_discreet(output + learned.stdout + learned.stderr)


def test_a_token_that_the_broker_refuses_is_the_cause_and_is_not_shown(stream, kafka, source):
    source.life_s = 3600

    output = stream.create().run(*flags(kafka, "us-east-1"), bootstrap=None, exit_code=3).output

    assert "Access denied to ***" in output
    assert_discreet(output)
