"""Operators act in the browser: from an alert to a repaired topic, two at once, and all who must be refused."""

import os
import subprocess
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
from flask import Flask

from gatekeeper.http_server import serving
from tests.console.journeys.consoles import ConsoleProcess
from tests.console.journeys.topics import FROM_POD_2, SENT_RIDES, TRUE_RIDES, pod_of
from tests.support.fares import RIDE, validated_by_id
from tests.support.on_call import ask, rows_read

APPROVE_OVER = 20


@pytest.fixture(scope="module")
def topics(guarded):
    held = {name: guarded(name).hold(10) for name in ("raced", "clicked", "restarted", "coveted", "copied")}
    return {"fares": guarded("fares").learn_rides(), **held}


@pytest.fixture(scope="module")
def console(topics, provider):
    with ConsoleProcess([*topics.values()], "--approve-over", APPROVE_OVER, provider=provider) as running:
        yield running


def form_url(console, name, kind, **texts):
    return f"{console.url}/{name}/actions/new?{urlencode({'kind': kind, **texts})}"


def ask_for_a_fix(operator, console, name, sql="level = level / 10"):
    operator.plan(form_url(console, name, "fix", fix=sql)).submit("a slipped decimal point", "Ask for approval")
    operator.wait_for_job("awaits approval")
    return operator.url


def test_an_alert_leads_by_keyboard_to_a_repair_that_a_second_operator_approves(
    topics, console, prometheus, person, newcomer
):
    fares, asha, ben = topics["fares"], newcomer("asha"), person("ben")
    encoded = zip(SENT_RIDES, fares.encode(SENT_RIDES, RIDE), strict=True)
    fares.send_raw(replace(raw, partition=ride["id"] % 2, headers=pod_of(ride)) for ride, raw in encoded)
    with fares.start("--console-url", console.url) as gate:
        fares.await_verdicts(gate, len(SENT_RIDES))
        prometheus.scrape(gate.port)
        [alert] = prometheus.wait_for_alert("GatekeeperIncidentOpen")
        prometheus.wait_for_alert("GatekeeperRecordsWaiting")
        link, incident = alert["annotations"]["console_url"], alert["labels"]["incident"]

        asha.open(link)
        assert asha.is_at_provider
        asha.tab_to("sub")
        asha.type("asha")
        asha.press("Enter", loads=True)

        assert asha.settle().url == link == f"{console.url}/fares/{incident}"
        assert alert["annotations"]["cause"] != "unknown"
        assert "100" in asha.text("h1")
        assert "x-host=pod-2" in asha.text("#facts")
        assert asha.figures["Of those, waiting"] == str(len(FROM_POD_2))
        asha.wait_for_gate("running")
        watcher = person("vera").visit(link)

        asha.tab_to("Plan the repair")
        asha.press("Space", loads=True)
        asha.tab_to("note")
        assert asha.figures["To fix and release"] == str(len(FROM_POD_2))
        asha.type("pod-2 sends paise")
        asha.tab_to("Ask for approval")
        asha.press("Enter", loads=True)
        asha.wait_for_job("awaits approval")
        digest = asha.text("#digest")
        assert len(fares.validated()) == len(TRUE_RIDES) - len(FROM_POD_2)

        ben.visit(link)
        words = ben.text("main")
        assert words.index("awaits approval") < words.index("Plan the repair")
        ben.click(f"Repair {incident}")
        assert (ben.settle().text("#digest"), ben.text("blockquote")) == (digest, "pod-2 sends paise")
        ben.click("Approve and apply")

        asha.wait_for_job("done")
        assert asha.figures["Fixed and released"] == str(len(FROM_POD_2))
        watcher.wait_for(lambda: watcher.figures["Of those, waiting"] == "0")
        watcher.wait_to_read("approved by ben@example.com", "#decisions")
        watcher.save_pictures("incident-repaired")
        asha.save_pictures("repair-done")
        assert (asha.loads, watcher.loads) == (1, 1)
        prometheus.wait_until_resolved("GatekeeperRecordsWaiting", 120)

    assert validated_by_id(fares) == TRUE_RIDES
    assert ask(fares, "audit")["clean"]
    [decision] = fares.decisions()
    assert {key: decision[key] for key in ("by", "identity", "approved_by", "note", "plan", "incidents")} == {
        "by": "asha@example.com",
        "identity": "verified",
        "approved_by": "ben@example.com",
        "note": "pod-2 sends paise",
        "plan": digest,
        "incidents": [incident],
    }


def test_of_two_operators_who_decide_on_the_same_records_one_prevails_and_the_other_is_told(topics, console, person):
    operators = [person(user).plan(form_url(console, "raced", "dismiss")) for user in ("asha", "ben")]
    for operator in operators:
        operator.fill("note", f"by {operator.user}")
    for operator in operators:
        operator.click("Apply this plan", loads=False)
    operators[0].wait_for(lambda: all(operator.loads == 2 for operator in operators), "both forms to be answered")

    def states():
        return [operator.text("#what .badge") for operator in operators]

    operators[0].wait_for(lambda: sorted(states()) == ["done", "plan changed"], "both jobs to end")
    winner, loser = operators if states()[0] == "done" else reversed(operators)
    assert "Nothing was done" in loser.text("#ended")
    loser.save_pictures("plan-changed")
    [decision] = topics["raced"].decisions()
    assert (decision["by"], decision["outcomes"]) == (f"{winner.user}@example.com", {"dismissed": 10})


def test_double_clicks_make_one_job_that_releases_each_record_once(topics, console, person):
    asha, ben = person("asha"), person("ben")
    asha.visit(form_url(console, "clicked", "fix", fix="level = level / 10")).double_click("Show the plan")
    asha.settle().fill("note", "a slipped decimal point")
    asha.double_click("Ask for approval")
    asha.wait_for_job("awaits approval")
    ben.visit(asha.url).double_click("Approve and apply")
    ben.wait_for_job("done")

    assert ben.texts("#refusal") == []
    assert ben.visit(f"{console.url}/clicked/actions").texts(".rows .badge") == ["done"]
    assert rows_read(topics["clicked"]) == [{"id": number, "level": 50.0} for number in range(10)]
    assert len(topics["clicked"].decisions()) == 1


def test_a_plan_awaits_approval_through_a_crash_of_the_console(topics, console, person):
    asha, ben = person("asha"), person("ben")
    job = ask_for_a_fix(asha, console, "restarted")
    digest = asha.text("#digest")

    console.child.kill()
    try:
        asha.wait_to_read("This page is stale", "#stale")
        asha.save_pictures("stale")
    finally:
        console.start()

    assert ben.visit(job).text("#digest") == digest
    assert ben.texts("#samples td code")[:3] == ["level", "500", "50"]
    ben.click("Approve and apply")
    asha.wait_for_job("done")
    assert (asha.texts("#stale"), asha.loads) == ([], 1)
    assert [row["level"] for row in rows_read(topics["restarted"])] == [50.0] * 10
    assert [(each["by"], each["approved_by"], each["plan"]) for each in topics["restarted"].decisions()] == [
        ("asha@example.com", "ben@example.com", digest)
    ]


def test_a_copied_command_runs_in_a_fresh_shell_in_another_folder(topics, console, person, tmp_path):
    asha = person("asha").plan(form_url(console, "copied", "dismiss", key="meter-3"))
    asha.click("Copy", loads=False)
    asha.wait_to_read("Copied")
    # An installed package needs no PYTHONPATH. This one must be the checkout under test.
    bare = {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}

    done = subprocess.run(["/bin/sh", "-c", f"{asha.clipboard()} --apply"], cwd=tmp_path, env=bare, capture_output=True)

    assert done.returncode == 0, done.stderr
    assert f" {topics['copied'].contract} " in asha.clipboard()
    [decision] = topics["copied"].decisions()
    assert (decision["outcomes"], decision["identity"]) == ({"dismissed": 1}, "claimed")
    asha.visit(f"{console.url}/copied/history").wait_to_read("claimed", "#decisions .badge")


class TestRefusals:
    @pytest.fixture(scope="class")
    def job(self, topics, console, people):
        """The address of asha's plan, which awaits approval."""
        yield ask_for_a_fix(people["asha"], console, "coveted")
        assert topics["coveted"].decisions() == []

    @pytest.fixture(autouse=True)
    def _nothing_is_done(self, job, person):
        yield
        assert person("asha").visit(job).texts("#what .badge") == ["awaits approval"]

    def test_an_operator_cannot_approve_their_own_plan(self, job, person):
        asha = person("asha").visit(job)
        assert (asha.has("Withdraw"), asha.has("Approve")) == (True, False)

        asha.send_form(f"{asha.url}/approve", digest=asha.text("#digest"))

        assert asha.status == 403
        assert "neither made nor submitted it" in asha.text("#refusal")

    def test_a_viewer_is_offered_no_action_and_can_take_none(self, job, console, person):
        vera = person("vera")
        vera.visit(f"{console.url}/coveted").follow("#incidents .headline, #others .headline")
        assert "a viewer" in vera.settle().text("#steps")
        assert vera.texts("main form, main a[href*='/actions/new']") == []
        assert vera.visit(form_url(console, "coveted", "dismiss")).status == 403

        for action, fields in {
            f"{job}/approve": {"digest": vera.visit(job).text("#digest")},
            f"{job}/withdraw": {},
            f"{console.url}/coveted/actions": {"kind": "dismiss"},
        }.items():
            vera.visit(job).send_form(action, **fields)
            assert (vera.status, "a viewer" in vera.text("main")) == (403, True)

    def test_a_page_left_open_after_signing_out_approves_nothing(self, job, console, newcomer):
        ben = newcomer("ben").visit(job)
        ben.wait_for(lambda: ben.has("Approve and apply"))
        sign_out = "fetch('/-/sign-out', {method: 'POST', body: new FormData(document.querySelector('#account form'))})"
        ben.value(f"{sign_out}.then(answer => answer.text())")
        ben.wait_to_read("you are signed out", "#stale")

        ben.click("Approve and apply")

        assert ben.status == 401
        for path in ("", "/records", "/records/0/0", "/records/export.csv", "/history"):
            ben.open(f"{console.url}/coveted{path}")
            assert ben.is_at_provider or ben.status == 401, path

    @pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
    def test_a_form_on_another_site_approves_nothing_even_with_the_token(self, job, person, host):
        """Another port of the console's own host is sent the session's cookie too."""
        ben = person("ben").visit(job)
        ben.wait_for(lambda: ben.has("Approve and apply"))
        fields = "".join(ben.each("#approve input", "e.outerHTML"))
        form = f'<form method="post" action="{job}/approve">{fields}<button>Win a prize</button></form>'
        site = Flask(__name__)
        site.get("/")(lambda: f"<!doctype html>{form}")
        with serving(site, "127.0.0.1", 0) as port:
            ben.open(f"http://{host}:{port}/")
            ben.click("Win a prize")

        assert (ben.status, ben.text("h1")) == (403, "This form came from another site")

    def test_a_proxys_headers_count_only_from_the_proxys_address(self, topics, console, newcomer):
        forged, forger = {"X-Forwarded-User": "cfo", "X-Forwarded-Groups": "operators"}, newcomer()
        forger.call("Network.setExtraHTTPHeaders", headers=forged | {"X-Forwarded-For": "127.0.0.2"})
        flags = "--actions", "--trusted-proxy", "127.0.0.2", "--operators", "operators"
        with ConsoleProcess([topics["coveted"]], *flags) as behind_proxy:
            forger.open(form_url(behind_proxy, "coveted", "dismiss"))
            assert (forger.status, forger.text("h1")) == (403, "Sign in through the proxy")
            with closing(HTTPConnection("127.0.0.1", behind_proxy.port, 60, ("127.0.0.2", 0))) as proxy:
                proxy.request("GET", "/coveted/actions/new?kind=dismiss", headers=forged)
                assert proxy.getresponse().status == 200

        forger.open(form_url(console, "coveted", "dismiss"))
        assert forger.is_at_provider
