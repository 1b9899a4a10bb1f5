"""The demo, run as a newcomer runs it."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from gatekeeper.findings.reasons import Reason
from gatekeeper.judge.state import Cause
from tests.support.child import Child
from tests.support.forms import FormUser
from tests.support.release import TODAY

DEMO = [sys.executable, "-m", "gatekeeper", "demo"]
WITHOUT_THE_EXTRA = """
import sys
sys.modules["flask_wtf"] = None
from itertools import islice
from gatekeeper.demo.hosting import demo_console
from gatekeeper.demo.hours import generated_hours
from gatekeeper.demo.stage import open_stage
from gatekeeper.monitoring.logs import make_logger
from tests.support.forms import FormUser

with open_stage([*islice(generated_hours(), 1000)]) as stage:
    with demo_console(stage, make_logger(sys.stderr, str, True), print) as console:
        print(console.link, FormUser(console.link).get("/-/healthy").status_code, sep="\\n")
"""


def pods(output):
    """For each act and pod: how many records it sent, and how many were faulty, validated and held."""
    rows = re.findall(r"^   pod-\d([ \d,]+)$", output, re.MULTILINE)
    return [tuple(map(int, row.replace(",", "").split())) for row in rows]


def link_of(demo):
    demo.wait_for(lambda: "Ctrl-C" in demo.output, 120, "the story to end")
    return re.search(r"Open the console.*\n +(\S+)", demo.output)[1]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    # With nothing on the PATH there is no Java and no Docker to lean on.
    env = {"PATH": "", "PYTHONUNBUFFERED": "1", "PYTHONPATH": str(TODAY)}
    running = Child("the demo", [*DEMO, "--keep"], tmp_path_factory.mktemp("demo") / "log", env=env)
    try:
        link_of(running)
        yield running
        assert running.terminate() == 0
    finally:
        running.kill()


def tried(demo, command, *flags):
    """Runs one of the commands that the demo offers, as it says to."""
    offer = demo.output.partition("In another terminal, try:")[2]
    (line,) = (line for line in offer.splitlines() if f" {command} " in line)
    env = os.environ | dict(re.findall(r"export (\w+)=(\S+)", offer))
    return subprocess.run([*shlex.split(line), *flags], env=env, capture_output=True, text=True)


@pytest.mark.slow
def test_the_demo_stops_each_mistake_repairs_it_and_can_be_kept_running(demo):
    story, summary = demo.output.partition("In another terminal, try:")[0], tried(demo, "summary")

    words = " ".join(story.split())
    assert "17,520 hours of generated data" in words
    assert [faulty for _, faulty, _, _ in pods(story)] == [0, 0, 394, 0, 0, 219, 0, 0]
    assert all((validated, held) == (sent - faulty, faulty) for sent, faulty, validated, held in pods(story))
    assert words.count("0 faulty records got through, and 0 good ones got held") == 2
    for explanation in ("only from x-host=pod-3", "looks like Fahrenheit", "renamed to temperature", "looks like JSON"):
        assert explanation in words
    assert re.findall(r"repair bike_hours.yaml \w+ --apply .*? (\d+) fixed", words) == ["394", "219"]
    assert "8,763 records: 8,147 validated, 613 fixed, 3 waiting" in words
    assert "gets 8,760 records, and the true temperature of 8,760 of the 8,760 hours" in words
    assert summary.returncode == 1
    assert "not_framed" in summary.stdout


@pytest.mark.slow
def test_a_kept_demo_leaves_a_repair_and_a_real_change_that_its_console_settles(demo):
    link = link_of(demo)
    user = FormUser(link.partition("/-/")[0])
    user.get(link)
    user.wait_for("/", 'class="gate running"')
    to_repair, to_accept = (
        int(count.replace(",", "")) for count in re.findall(r"For you to .*\n +([\d,]+) ", demo.output)
    )

    for kind, reason, field in (("repair", Reason.FAIL_SHARE, "humidity"), ("accept", Reason.DRIFT, "count")):
        user.wait_until_done(user.ask_for(kind, f"/bike_hours/{Cause(reason, field).incident_id('bike_hours')}"))

    fates = json.loads(tried(demo, "audit", "--format", "json").stdout)
    assert (to_repair, to_accept) == (162, 1000)
    assert [fates[key] for key in ("clean", "fixed", "redriven", "waiting")] == [True, 613 + to_repair, to_accept, 3]
    assert re.search(r"For another browser:\n +(\S+)", demo.output)[1] != link


@pytest.mark.slow
def test_without_the_extra_or_its_usual_port_a_kept_demo_still_has_a_console(tmp_path):
    with socket.socket() as holder:
        # If this fails, something else has the port, which does as well.
        with suppress(OSError):
            holder.bind(("127.0.0.1", 9465))
            holder.listen()
        done = subprocess.run(
            [sys.executable, "-c", WITHOUT_THE_EXTRA], cwd=TODAY, capture_output=True, text=True, timeout=100
        )

    assert done.returncode == 0, done.stderr
    why, link, health = done.stdout.splitlines()
    assert why.startswith("The console is read-only: --actions needs the extra `console`")
    assert re.fullmatch(r"http://127.0.0.1:(?!9465/)\d+/", link)
    assert health == "200"


@pytest.mark.slow
def test_the_demo_tells_the_same_story_on_the_real_bike_file(shared):
    done = subprocess.run([*DEMO, "--data", shared / "data/bike_hours.csv.gz"], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "generated" not in done.stdout
    assert "gets 8,690 records, and the true temperature of 8,690 of the" in " ".join(done.stdout.split())


@pytest.mark.slow
def test_a_file_without_the_demos_fields_is_refused(tmp_path):
    (tmp_path / "other.csv").write_text("event_time,weather,temperature,humidity,count\n2024-01-01,clear,1,0.5,3\n")

    done = subprocess.run([*DEMO, "--data", tmp_path / "other.csv"], capture_output=True, text=True)

    assert done.returncode == 2
    assert "the demo needs 2,000 or more rows with event_time, weather, temp, humidity, count" in done.stderr
