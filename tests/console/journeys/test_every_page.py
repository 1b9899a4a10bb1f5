"""What holds for every page: anyone can use it, markup in it stays text, and no sensitive value is on it."""

import re
from base64 import b64encode
from dataclasses import replace
from urllib.parse import urlencode

import pytest

from tests.console.journeys.consoles import ConsoleProcess
from tests.console.journeys.topics import HALTING_RULES, SENT_RIDES, pod_of
from tests.console.journeys.usability import VIEWS, axe_findings, keyboard_faults, overflowing
from tests.servers.oidc import OPERATORS
from tests.support import scenes
from tests.support.fares import send_judged
from tests.support.judging import record
from tests.support.on_call import judge, say
from tests.support.scenes import SECRET
from tests.support.stream import readings
from tests.support.topics import Raw

NOTES = """
producer: {header: x-host}
window: {size: 4}
fields:
  city: {type: string, values: [Tura]}
"""


def markup(place):
    """It breaks out of either kind of attribute, of the title and of a text box, and leaves a mark that is found."""
    return f"\"' data-x </title></textarea><i data-x>{place}"


def rules_of(contract):
    return re.sub(r"(?m)^(name|version|owner|topic): .*\n", "", contract)


@pytest.fixture(scope="module")
def topics(guarded):
    names = "pods", "stations", "callers", "marked", "stopped"
    pods, stations, callers, marked, stopped = every = [*map(guarded, names)]
    send_judged(pods.learn_rides(), SENT_RIDES, partitions=2, headers=pod_of, key=lambda ride: b"ride-%d" % ride["id"])
    stations.create(rules_of(scenes.WEATHER)).send_raw(scenes.weather_records(stations.registry.url, stations.topic))
    callers.create(rules_of(scenes.RIDES) + "window: {size: 4}\n")
    callers.send_raw(scenes.ride_records(callers.registry.url, callers.topic))
    row = {"city": markup("value"), "note": markup("unlisted")}
    sent = [
        *marked.create(NOTES).encode([row] * 4, record(city="string", note="string")),
        Raw(markup("bytes").encode()),
    ]
    headers = [(markup("name"), markup("header").encode()), ("x-host", markup("host").encode())]
    marked.send_raw(replace(raw, key=markup("key").encode(), headers=headers) for raw in sent)
    stopped.create(HALTING_RULES).send(readings([1, 500]))
    with stopped.start("--until-end") as gate:
        for each in (stations, callers, marked):
            judge(each)
        gate.wait(120)
    return dict(zip(names, every, strict=True))


@pytest.fixture(scope="module")
def console(topics, provider):
    with ConsoleProcess([*topics.values()], "--approve-over", 20, provider=provider) as running:
        yield running


@pytest.fixture(scope="module")
def pages(topics, console, people):
    """For each kind of page, its address."""
    asha, home = people["asha"], console.url
    [paise], [_, fahrenheit, renamed] = (
        asha.visit(f"{home}/{name}").each("#incidents .headline", "e.href") for name in ("pods", "stations")
    )
    asha.plan(f"{home}/stations/actions/new?kind=dismiss&offsets=200..203").submit("They came from a test rig.")
    asha.wait_for_job("done")
    result = asha.url
    asha.visit(paise).click("Plan the repair")
    asha.settle().submit("pod-2 sends paise since its last deploy.", "Ask for approval")
    approval = asha.url
    report = topics["stations"].folder / "report.html"
    say(topics["stations"], "quarantine report", "-o", report, "--incident", fahrenheit.rpartition("/")[2])
    fix = f"{home}/stations/actions/new?kind=fix&"
    return {
        "first": f"{home}/",
        "contract": f"{home}/stations",
        "halt": f"{home}/stopped",
        "incident-of-one-producer": paise,
        "incident-of-a-rename": renamed,
        "incident-for-a-viewer": fahrenheit,
        "records": f"{home}/pods/records?offsets=..712&page=2",
        "mistaken-search": f"{home}/pods/records?offsets=many",
        "record": f"{home}/marked/records/0/0",
        "history": f"{home}/stations/history",
        "actions": f"{home}/stations/actions",
        "form": fix,
        "mistaken-form": asha.plan(fix + urlencode({"fix": "temp = tmp"})).url,
        "plan": asha.plan(fix + urlencode({"fix": "temp = (temp - 32) / 1.8", "offsets": "70..180"})).url,
        "approval": approval,
        "result": result,
        "not-found": f"{home}/pods/0badc0de",
        "refusal": fix,
        "report": report.as_uri(),
    }


@pytest.mark.parametrize(
    ("kind", "user", "status", "sign"),
    [
        ("first", "asha", 200, "#contracts"),
        ("contract", "asha", 200, "#incidents"),
        ("halt", "asha", 200, ".halt"),
        ("incident-of-one-producer", "asha", 200, "#problem figure"),
        ("incident-of-a-rename", "asha", 200, "#problem .schema"),
        ("incident-for-a-viewer", "vera", 200, "#steps .copy"),
        ("records", "asha", 200, "#found"),
        ("mistaken-search", "asha", 400, "#mistake"),
        ("record", "asha", 200, "#headers"),
        ("history", "vera", 200, "#decisions"),
        ("actions", "asha", 200, "#ended"),
        ("form", "asha", 200, "#ask"),
        ("mistaken-form", "asha", 200, "#trouble"),
        ("plan", "asha", 200, "#apply"),
        ("approval", "ben", 200, "#approve"),
        ("result", "asha", 200, "#onward"),
        ("not-found", "asha", 404, "h1"),
        ("refusal", "vera", 403, "h1"),
        ("report", "vera", 200, "article"),
    ],
)
def test_a_page_serves_a_screen_reader_a_keyboard_a_phone_and_a_dark_room(pages, person, kind, user, status, sign):
    reader = person(user).visit(pages[kind])
    reader.wait_for(lambda: reader.texts(sign), sign)
    assert reader.status == status
    reader.save_pictures(kind)

    reader.each("details", "e.open = true")
    faults = keyboard_faults(reader)
    for width, dark in VIEWS:
        reader.show_as(width, dark)
        found = *axe_findings(reader, only_colours=dark), *overflowing(reader)
        faults += [f"at {width} px{', dark' * dark}: {fault}" for fault in found]

    assert not faults, "\n".join(faults)
    assert [each for each in reader.complaints if f"status of {status}" not in each] == []


def test_the_checks_find_what_they_look_for(newcomer, jvm):
    reader = newcomer()
    reader.open("data:text/html,<body style=width:900px><button tabindex=-1></button><a href=a style=outline:0>a</a>")
    reader.show_as(390, dark=False)

    assert [fault.partition(" <")[0] for fault in keyboard_faults(reader)] == ["Tab skips", "no focus is shown on"]
    assert "button-name" in {fault.partition(":")[0] for fault in axe_findings(reader)}
    assert overflowing(reader)


def test_a_live_page_keeps_what_was_typed_the_focus_and_the_scroll(topics, console, person):
    asha = person("asha").visit(f"{console.url}/pods/records?waiting=1")
    asha.click("More filters", loads=False)
    asha.fill("header", "x-host=half typ")
    asha.value("scrollTo(0, 200)")
    before = asha.text("h1")

    say(topics["pods"], "quarantine dismiss", "--key", "ride-1204", "--note", "a test ride", "--apply")

    asha.wait_for(lambda: asha.text("h1") != before)
    assert (asha.has_focus("header"), asha.value("document.activeElement.value")) == (True, "x-host=half typ")
    assert (asha.value("scrollY"), asha.loads) == (200, 1)


def every_page_from(reader, home, *others):
    """Opens each page under `home` that a link leads to, but only one of those that differ in their query's values."""
    unvisited, seen = [home, *others], set()
    while unvisited:
        yield reader.visit(unvisited.pop())
        for link in reader.each("a[href]", "e.href.split('#')[0]"):
            shape = re.sub(r"=[^&]*", "", link)
            if link.startswith(f"{home}/") and "/export." not in link and shape not in seen:
                seen.add(shape)
                unvisited.append(link)


def test_markup_stays_text_wherever_it_comes_from(console, provider, person, newcomer):
    provider.add_user("mallory", groups=[OPERATORS], email=markup("user"), email_verified=True)
    mallory, ben, home = newcomer("mallory"), person("ben"), f"{console.url}/marked"
    literal = markup("sql").replace("'", "''")
    fix = f"{home}/actions/new?" + urlencode({"kind": "fix", "fix": "city = 'Tura'", "where": f"city <> '{literal}'"})
    mallory.plan(f"{fix}&force=yes&offsets=0").submit(markup("note"), "Ask for approval")
    ben.visit(mallory.url).click("Approve and apply")
    ben.wait_for_job("done")
    mallory.plan(f"{fix}&force=yes&offsets=1").submit(markup("note"), "Ask for approval")
    ben.visit(mallory.url).click("Reject it", loads=False)
    ben.fill("remark", markup("remark"))
    ben.press("Enter", loads=True)
    mallory.plan(f"{fix}&force=yes&offsets=2").submit(markup("note"), "Ask for approval")
    mistaken = mallory.plan(f"{home}/actions/new?" + urlencode({"kind": "fix", "fix": markup("typed")})).url
    searches = [f"{home}/records?{urlencode({name: markup('key')})}" for name in ("key", "offsets", "incident")]
    shown = ""

    for page in every_page_from(mallory, home, f"{console.url}/", mistaken, *searches):
        assert (page.each("[data-x]", "e.outerHTML"), page.value("document.scripts.length")) == ([], 1), page.url
        assert page.status < 500, page.url
        shown += page.text()

    places = "key", "value", "unlisted", "bytes", "name", "header", "host", "note", "user", "remark", "sql", "typed"
    assert [place for place in places if f"</textarea><i data-x>{place}" not in shown] == []


def spellings(secret):
    """As text, in hex, and in base64 at each of its three alignments."""
    data = secret.encode()
    return [secret, f"{int(secret):,}", data.hex(), *(b64encode(data[skip:][:6]).decode()[:7] for skip in range(3))]


def test_a_sensitive_value_is_on_no_page_and_in_no_export_or_plan(console, person):
    asha, ben, home = person("asha"), person("ben"), f"{console.url}/callers"

    def leaks(text):
        return [text[max(0, at - 80) : at + 40] for each in spellings(SECRET) if (at := text.find(each)) >= 0]

    def planned(**texts):
        assert asha.plan(f"{home}/actions/new?{urlencode(texts)}").texts("#what .badge") == ["plan"], asha.text("main")
        return asha.url

    fixes = "phone = '+' || phone", "city = phone", "city = note", "fare = cast(phone as bigint)", "fare = 1"
    plans = [planned(kind="fix", fix=fix, force="yes") for fix in fixes] + [
        planned(kind=kind) for kind in ("release", "dismiss")
    ]
    planned(kind="fix", fix=f"phone = '+{SECRET}'", key=SECRET, header=f"caller={SECRET}", force="yes")
    asha.submit("the caller's number", "Ask for approval")
    ben.visit(asha.url).wait_for(lambda: ben.has("Approve and apply"))
    assert leaks(ben.value("document.documentElement.outerHTML")) == []
    ben.click("Approve and apply")
    ben.wait_for_job("done")
    visited = []

    for page in every_page_from(asha, home, *plans, f"{home}/records?key={SECRET}"):
        assert leaks(page.value("document.documentElement.outerHTML")) == [], page.url
        assert page.status == 200, page.url
        visited.append(page.url)

    assert {f"{home}/records/0/{offset}" for offset in (0, 3, 5, 6)} < set(visited)
    asha.visit(f"{home}/records")
    for kind in ("CSV", "JSON Lines"):
        exported = asha.download(kind).decode()
        assert (leaks(exported), "Tura" in exported) == ([], True)
