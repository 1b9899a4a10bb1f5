"""Searching, opening and exporting records gives what the quarantine's commands give."""

import re
from dataclasses import replace
from html import unescape
from urllib.parse import urlencode

import pytest

from tests.support.scenes import FORMULA, SECRET, Scene
from tests.support.stream import LEVEL_RULES, readings
from tests.support.web import get


@pytest.fixture(scope="module")
def port(serve_scenes, weather, rides):
    return serve_scenes(weather, rides)


def pages_from(port, path):
    """Follows the link to the next page until there is none."""
    while path:
        status, page = get(port, path)
        assert status == 200, page
        yield page
        link = re.search(r'rel="next" href="([^"]+)"', page)
        path = link and path.partition("?")[0] + unescape(link[1])


def offsets_in(pages):
    return [int(offset) for page in pages for offset in re.findall(r'/records/0/(\d+)"', page)]


@pytest.mark.parametrize(
    "filters",
    [
        [],
        [("key", "s1")],
        [("key", "hex:7330"), ("key", "s1"), ("offsets", "140..")],
        [("reason", "missing_field"), ("waiting", "1")],
        [("field", "temp"), ("since", "2026-01-01T01:30"), ("until", "2026-01-01T02:35:00Z")],
        [("incident", "CBF0304F"), ("partition", "0")],
        [("header", "trace=abc")],
    ],
    ids=urlencode,
)
def test_the_pages_of_a_search_have_the_records_that_the_command_lists(port, cli, weather, filters):
    flags = [f"--{name}" if name == "waiting" else f"--{name}={text}" for name, text in filters]
    listed = [each["offset"] for each in cli(weather, "list", *flags, "--limit", 0, "--format", "json")["records"]]

    shown = offsets_in(pages_from(port, f"/weather/records?{urlencode(filters)}"))

    assert shown == listed[::-1]
    assert shown


def test_a_schema_id_finds_the_records_that_were_written_with_it(port, cli, weather):
    [renamed] = cli(weather, "list", "--offsets", 200, "--format", "json")["records"]

    assert offsets_in(pages_from(port, f"/weather/records?schema-id={renamed['schema_id']}")) == [*range(209, 199, -1)]


def test_a_forms_empty_fields_filter_nothing_and_a_page_past_the_end_leads_back(port):
    status, page = get(port, "/weather/records?key=&reason=&since=+&page=9")

    assert (status, "136 records in quarantine" in page, offsets_in([page])) == (200, True, [])
    assert 'rel="prev" href="?page=3"' in page


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("kee=s1", "did you mean key?"),
        ("since=soon", "is not a time"),
        ("offsets=9..7", "ends before it starts"),
        ("partition=-1", "is not a partition"),
        ("page=0", "pages count from 1"),
        ("incident=cbf0304f.000000", "there is no episode"),
        ("hidden=abc", "no longer kept"),
    ],
)
def test_a_mistake_in_a_search_is_named_and_shows_no_record(port, query, words):
    status, page = get(port, f"/weather/records?{query}")

    assert (status, words in unescape(page), offsets_in([page])) == (400, True, [])


def test_a_records_page_has_its_values_headers_and_fate(browser, port):
    browser.open(f"http://127.0.0.1:{port}/weather/records?offsets=200")
    browser.follow(".records a")
    assert browser.texts("h1, #record header .badge") == ["dismissed", "Offset 200 of partition 0"]
    assert dict(zip(browser.texts("#values dt"), browser.texts("#values dd"), strict=True))["temperature"] == "15"
    assert browser.texts("#decisions .note, #decisions .badge") == ["test <b>data", "claimed"]

    browser.open(f"http://127.0.0.1:{port}/weather/records/0/170")
    assert browser.texts("#values pre, #headers dt, #headers dd") == ["""b'{"temp": 3}' (11 bytes)""", "trace", "abc"]
    assert [get(port, f"/weather/records/{place}")[0] for place in ("0/1", "7/200", f"0/{2**63}", "0/-1")] == [404] * 4


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_an_export_is_the_file_that_the_command_writes(port, cli, weather, rides, tmp_path, kind):
    file = tmp_path / f"out.{kind}"
    for name, scene, query, flags in (
        ("weather", weather, "key=s0&waiting=1", ["--key=s0", "--waiting"]),
        ("rides", rides, "", []),
    ):
        cli(scene, "export", "-o", file, *flags)
        # More often than may run at once, so that a place which was not given back would show.
        assert [get(port, f"/{name}/records/export.{kind}?{query}") for _ in range(3)] == [
            (200, file.read_bytes().decode())
        ] * 3
    assert SECRET not in file.read_text()
    assert f",{FORMULA}" not in file.read_text()


def test_a_sensitive_key_finds_its_records_and_is_not_repeated(port):
    status, page = get(port, f"/rides/records?key={SECRET}&header=caller%3D{SECRET}")
    export = unescape(re.search(r'href="(/rides/records/export.jsonl[^"]+)"', page)[1])
    others = [get(port, path)[1] for path in (export, *(f"/rides/records/0/{n}" for n in offsets_in([page])))]
    nobody = get(port, "/rides/records?key=5550124")[1]

    assert (status, offsets_in([page]), offsets_in([nobody])) == (200, [6, 5, 3, 2, 1, 0], [])
    assert len(others[0].splitlines()) == 6
    assert [SECRET in each for each in (page, *others)] == [False] * 8
    stand_in = re.search(r'name="hidden" value="(\w+)"', nobody)[1]
    assert offsets_in([get(port, f"/rides/records?hidden={stand_in}")[1]]) == []


def test_a_console_that_others_can_reach_keeps_its_pages_and_needs_sign_in_for_records(serve_scenes, weather):
    port = serve_scenes(weather, host_names=["console.internal"])

    closed = [get(port, f"/weather/records{rest}")[0] for rest in ("", "?key=s1", "/0/200", "/export.csv")]

    assert closed == [403] * 4
    assert [get(port, path)[0] for path in ("/", "/weather/cbf0304f", "/weather/history")] == [200] * 3


def test_without_the_registry_a_search_still_finds_its_records(serve_scenes, weather, registry):
    registry.fail(503)
    port = serve_scenes(replace(weather, registry_url=registry.url))

    status, page = get(port, "/weather/records?offsets=80..82")

    assert (status, offsets_in([page])) == (200, [82, 81, 80])
    assert "Values cannot be shown, because the registry answered 503" in page
    assert "told to fail" not in page


def test_a_halt_links_to_its_record_which_is_only_in_the_source(serve_scenes, stream):
    stream.create(LEVEL_RULES.replace("max: 100", "max: 100, on_fail: halt"))
    stream.send(readings([5, 177.25, 6]), key=b"tank-7", headers=[("x-host", b"pod-2")])
    stream.run(exit_code=1)
    port = serve_scenes(Scene(stream.contract, stream.kafka.bootstrap, stream.registry.url), group=stream.group)

    link = re.search(r'href="([^"]+)">See the record', get(port, "/test")[1])[1]
    status, page = get(port, link)

    assert (link, status) == ("/test/records/0/1", 200)
    assert [word for word in ("halts its partition", "tank-7", "pod-2", "<dd>177.25") if word not in page] == []
    assert get(port, "/test/records/0/2")[0] == 404
