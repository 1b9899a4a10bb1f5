"""An incident that opens twice: a page, a history and a report for each episode."""

import re

import pytest

from tests.support.fares import create, in_paise, incident, repair, rides, send_judged
from tests.support.on_call import say
from tests.support.scenes import Scene
from tests.support.waiting import wait_until
from tests.support.web import get

FIRST, SECOND = range(200, 400), range(1400, 1500)


@pytest.fixture
def twice(stream):
    send_judged(create(stream), in_paise(rides(1800), [*FIRST, *SECOND]))
    found = incident(stream)
    return stream, found["id"], *(each["name"] for each in found["episodes"])


def test_a_page_keeps_to_one_episode_and_is_settled_only_when_nothing_of_it_waits(twice, serve_scenes, browser):
    stream, incident_id, first, second = twice
    port = serve_scenes(Scene(stream.contract, stream.kafka.bootstrap, stream.registry.url), group=stream.group)
    name = re.search(r"^name: (.*)", stream.contract.read_text(), re.MULTILINE)[1]

    browser.open(f"http://127.0.0.1:{port}/{name}/{incident_id}")
    assert browser.texts("#cause .badge, #figures dd") == ["records wait", "100", "100", "0", "0"]
    assert browser.texts("#episodes a, #episodes .count") == [first, "200 waiting, of 200 held"]
    repairs = [
        line.split()[-1]
        for line in browser.texts("#steps pre")
        if " repair " in line
        for line in [line.partition(" --")[0]]
    ]
    assert repairs == [second, incident_id]

    repair(stream, second, "--apply", "--note", "the later one")
    wait_until(lambda: browser.texts("#cause .badge, #figures dd") == ["settled", "100", "0", "100", "0"])
    assert browser.texts("#decisions .note") == ["the later one"]
    assert "200 more records waiting" in browser.texts("#elsewhere")[0]

    browser.open(f"http://127.0.0.1:{port}/{name}")
    assert browser.texts("#incidents .badge") == ["records wait"]
    browser.follow("#incidents .headline")
    assert browser.texts("#cause .badge, #figures dd, #decisions") == ["records wait", "200", "200", "0", "0"]

    histories = [get(port, f"/{name}/history?incident={each}") for each in (incident_id, second, first, "0" * 8, "x")]
    assert [(status, "the later one" in page) for status, page in histories] == [
        *[(200, True), (200, True), (200, False)],
        *[(404, False), (400, False)],
    ]
    browser.open("about:blank")


def test_a_report_has_only_the_chosen_decisions_and_refuses_a_mistyped_id(twice, tmp_path):
    stream, incident_id, first, second = twice
    stream.send_raw([b"not framed"])
    send_judged(stream, [])
    repair(stream, second, "--apply", "--note", "the later one")
    say(stream, "quarantine dismiss", "--reason", "not_framed", "--note", "a load test", "--apply")
    file = tmp_path / "report.html"

    def notes(*flags):
        say(stream, "quarantine report", "-o", file, *flags)
        return re.findall(r'class="note">([^<]*)', file.read_text())

    assert sorted(notes()) == ["a load test", "the later one"]
    assert notes("--incident", incident_id) == notes("--incident", second) == ["the later one"]
    assert notes("--incident", first) == []
    assert notes("--incident", incident_id, "--offsets", "0..9") == ["the later one"]
    file.unlink()
    refusal = say(stream, "quarantine report", "-o", file, "--incident", "0" * 8, exit_code=2)
    assert f"there is no incident 00000000\n  hint: the incidents are {incident_id}" in refusal
    assert not file.exists()
