"""The report and the console, as headless Chromium shows them."""

from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection

import pytest

from tests.support.scenes import CONTROL, MARKUP, SECRET, running_console
from tests.support.waiting import wait_until
from tests.support.web import answers_ok, get

CAUSES = [
    "humidity looks like percent (×100)",
    "temp may have been renamed to temperature",
    "temp looks like Fahrenheit (×1.8 + 32)",
]


@pytest.fixture
def report(cli):
    """A scene's report is written once, beside its contract."""

    def write(scene):
        file = scene.contract.with_name(f"{scene.contract.stem}-quarantine.html")
        if not file.exists():
            cli(scene, "report")
        return file

    return write


@pytest.fixture(scope="module")
def port(weather, rides, tmp_path_factory):
    words = [weather.contract, rides.contract, *weather.flags, "--allow-host", "Console.Internal"]
    with running_console(tmp_path_factory.mktemp("console"), *words) as port:
        wait_until(lambda: answers_ok(port, "/weather") and answers_ok(port, "/rides"))
        yield port


def ask(port, method="GET", path="/weather", **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, dict(response.headers), response.read().decode()


def test_the_report_tells_each_incident_and_needs_nothing_else(browser, report, weather):
    url = report(weather).as_uri()
    browser.open(url)
    assert browser.texts("h1") == ["132 records of inspected.weather are waiting in quarantine"]
    assert browser.texts("#incidents .headline") == browser.texts("article h2")[:3] == CAUSES
    assert browser.texts("#incidents .badge") == ["open", "records wait", "records wait"]
    assert browser.texts("#decisions b") == ["Dismissed 4 records"]
    assert all(browser.each("a[href^='#']", "!!document.getElementById(e.hash.slice(1))"))
    assert browser.each("#contact a", "e.href") == ["https://example.com/weather"]
    assert ([each for each in browser.requests if not each.startswith("data:")], browser.complaints) == ([url], [])
    assert browser.value("document.scripts.length") == 0


def test_the_histograms_put_the_old_values_in_range_and_the_new_outside(browser, report, weather):
    browser.open(report(weather).as_uri())
    chart = "article:nth-of-type(3) .distribution"
    assert browser.texts(f"{chart} .legend .soft") == [
        "15 to 35, median 25 · in a sample of 75",
        "15 to 95, median 77 · in a sample of 80",
    ]
    edges = "(box => [box.left, box.right, box.height])(e.getBoundingClientRect())"
    allowed, good, bad = (browser.each(f"{chart} rect.{kind}", edges) for kind in ("allowed", "good", "bad"))
    assert all(allowed[0][0] <= left < right <= allowed[0][1] and height > 0 for left, right, height in good)
    assert len([left for left, _, _ in bad if left > allowed[0][1]]) == 5
    titles = browser.texts("article:nth-of-type(3) .timeline rect title")
    assert sum(int(title.split()[2]) for title in titles if "held" in title) == 10


def test_a_rename_is_shown_against_the_contract_with_the_renamed_value_and_no_other(browser, report, weather):
    browser.open(report(weather).as_uri())
    rename = "article:nth-of-type(2)"
    assert browser.texts(f"{rename} .schema[open] .fault") == ["temp double -10 to 45 celsius missing"]
    assert "temperature not in the contract double" in browser.texts(f"{rename} .schema tr")
    assert set(browser.texts(f"{rename} .cells dt")) == {"station", "humidity", "temperature"}


@pytest.mark.parametrize("width", [320, 1280])
def test_nothing_overflows_or_collides(browser, report, weather, rides, width):
    apart = (
        "[...e.querySelectorAll('text')].map(t => t.getBoundingClientRect())"
        ".every((box, n, all) => !n || all[n - 1].right <= box.left)"
    )
    for scene in (weather, rides):
        browser.open(report(scene).as_uri(), width)
        browser.each("details", "e.open = true")
        assert browser.value("document.documentElement.scrollWidth") == width
        assert all(browser.each(".axis", apart))


def test_record_text_stays_text_and_sensitive_values_stay_out(browser, report, rides):
    file = report(rides)
    browser.open(file.as_uri())
    assert browser.each("script, img", "e.outerHTML") == browser.complaints == []
    assert {repr(MARKUP), repr(CONTROL), "<masked>"} <= set(browser.texts(".cells dd"))
    assert "note" not in browser.texts(".cells dt")
    assert "phone is sensitive, so its values are not drawn." in browser.texts(".notice")
    assert not any(text in file.read_text() for text in (SECRET, SECRET.encode().hex(), "\u202e", "\x1b"))


def test_without_the_registry_a_report_still_has_its_counts(cli, weather, registry, tmp_path):
    registry.fail(503)
    file = tmp_path / "report.html"
    printed = cli(replace(weather, registry_url=registry.url), "report", "-o", file)
    assert printed == f"Wrote {file}: 136 records, 3 incidents.\n"
    page = file.read_text()
    assert CAUSES[2] in page
    assert "Records and schemas cannot be shown, because the registry answered 503" in page


def test_the_console_leads_from_the_contracts_to_an_incident(browser, port):
    browser.open(f"http://127.0.0.1:{port}/")
    assert browser.texts(".headline") == ["weather", "rides"]
    browser.follow(".headline")
    assert browser.texts("#incidents .headline") == CAUSES
    browser.follow("#incidents .headline")
    assert browser.texts("h1") == CAUSES[:1]
    assert "weather.yaml cbf0304f." in browser.texts("#steps pre")[1]
    assert browser.each(".card", "getComputedStyle(e).borderRadius")[0] == "10px"
    assert browser.complaints == []


def test_no_page_of_the_console_has_a_sensitive_value(browser, port):
    browser.open(f"http://127.0.0.1:{port}/rides")
    pages = [get(port, path) for path in ["/rides", *browser.each(".headline", "e.pathname")]]
    assert [(status, SECRET in page) for status, page in pages] == [(200, False)] * 6


def test_the_console_only_reads_and_says_what_a_browser_may_do(port):
    status, headers, body = ask(port, "HEAD")
    assert (status, body, headers["Cache-Control"]) == (200, "", "no-store")
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; style-src 'sha256-")
    assert headers["Content-Security-Policy"].endswith("frame-ancestors 'none'")
    assert [ask(port, method)[0] for method in ("POST", "PUT", "DELETE")] == [405] * 3
    assert [ask(port, path=path)[0] for path in ("/other", "/weather/00000000", "/weather/a/b", "/%ff")] == [404] * 4


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("[::1]:8000", 200),
        ("console.internal", 200),
        ("other.example", 421),
        ("127.0.0.1.other.example", 421),
        ("other.example@localhost", 421),
        ("localhost:8000, other.example", 421),
        ("[", 421),
        ("", 421),
    ],
)
def test_the_console_answers_only_to_its_own_names(port, host, status):
    found, _, body = ask(port, Host=host)
    assert (found, "weather" in body) == (status, status == 200)
