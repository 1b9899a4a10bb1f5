"""The demo, run as a newcomer runs it."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.support.child import Child

DEMO = [sys.executable, "-m", "gatekeeper", "demo"]


def acts(output):
    """How many records each act validated and quarantined."""
    pairs = re.findall(r"^   ([\d,]+) validated, ([\d,]+) quarantined$", output, re.MULTILINE)
    return [tuple(int(number.replace(",", "")) for number in pair) for pair in pairs]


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
    assert acts(story) == [(7008, 0), (0, 876), (5256, 3), (0, 3154), (1226, 0)]
    for explanation in ("renamed to temperature", "looks like JSON", "fail_share", "looks like Fahrenheit"):
        assert explanation in words
    assert "17,523 records: 13,490 validated, 4,030 fixed, 3 waiting" in words
    assert "gets 17,520 records, and the true temperature of 17,520 of the 17,520 hours" in words
    assert [done.returncode for done in tried] == [1, 0]
    assert "not_framed" in tried[0].stdout


@pytest.mark.slow
def test_the_demo_tells_the_same_story_on_the_real_bike_file(shared):
    done = subprocess.run([*DEMO, "--data", shared / "data/bike_hours.csv.gz"], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "generated" not in done.stdout
    assert "gets 17,379 records, and the true temperature of 17,379 of the" in " ".join(done.stdout.split())


@pytest.mark.slow
def test_a_file_without_the_demos_fields_is_refused(tmp_path):
    (tmp_path / "other.csv").write_text("event_time,weather,temperature,humidity,count\n2024-01-01,clear,1,0.5,3\n")

    done = subprocess.run([*DEMO, "--data", tmp_path / "other.csv"], capture_output=True, text=True)

    assert done.returncode == 2
    assert "the demo needs 2,000 or more rows with event_time, weather, temp, humidity, count" in done.stderr
