"""The demo, run as a newcomer runs it."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.support.child import Child

DEMO = [sys.executable, "-m", "gatekeeper", "demo"]


def pods(output):
    """For each act and pod: how many records it sent, and how many were faulty, validated and held."""
    rows = re.findall(r"^   pod-\d([ \d,]+)$", output, re.MULTILINE)
    return [tuple(map(int, row.replace(",", "").split())) for row in rows]


@pytest.mark.slow
def test_the_demo_stops_each_mistake_repairs_it_and_can_be_kept_running(tmp_path):
    # With nothing on the PATH there is no Java and no Docker to lean on.
    demo = Child("the demo", [*DEMO, "--keep"], tmp_path / "log", env={"PATH": "", "PYTHONUNBUFFERED": "1"})
    try:
        demo.wait_for(lambda: "Ctrl-C" in demo.output, 120, "the story to end")
        story, _, offer = demo.output.partition("In another terminal, try:")
        settings = dict(re.findall(r"export (\w+)=(\S+)", offer))
        commands = [shlex.split(line) for line in offer.splitlines() if "summary" in line or " audit " in line]
        tried = [subprocess.run(line, env=os.environ | settings, capture_output=True, text=True) for line in commands]
        assert demo.terminate() == 0
    finally:
        demo.kill()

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
    assert [done.returncode for done in tried] == [1, 0]
    assert "not_framed" in tried[0].stdout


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
