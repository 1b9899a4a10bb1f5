"""A console follows its contracts' files, as a gate does."""

import io
import re

import httpx2
import pytest

from gatekeeper.console.contract_files import ServedContracts
from gatekeeper.console.startup import ConsoleSettings, serving_console
from gatekeeper.console.watching.lookout import Lookout
from gatekeeper.contract.loader import load_contract, load_contracts
from gatekeeper.kafka.connection import Connection
from gatekeeper.monitoring.logs import make_logger
from tests.support.on_call import connection_of, judge, rows_read
from tests.support.scenes import RIDES, WEATHER
from tests.support.stream import LEVEL_RULES, readings
from tests.support.waiting import wait_until


@pytest.fixture
def printed():
    return io.StringIO()


@pytest.fixture
def served(tmp_path, printed):
    (tmp_path / "weather.yaml").write_text(WEATHER)
    served = ServedContracts(load_contracts([tmp_path]), [tmp_path], None, make_logger(printed, str, as_json=True))
    assert looks(served) == [False] * 4
    return served


def looks(served):
    return [served.follow() for _ in range(4)]


def labels(served):
    return sorted(each.label for each in served.contracts)


def test_an_edit_a_new_file_and_a_removal_each_count_once_they_have_been_seen_twice(served, tmp_path):
    (tmp_path / "weather.yaml").write_text(WEATHER.replace("1.0.0", "1.1.0"))
    assert (looks(served), labels(served)) == ([False, True, False, False], ["weather@1.1.0"])

    (tmp_path / "rides.yaml").write_text(RIDES)
    assert (looks(served), labels(served)) == ([False, True, False, False], ["rides@1.0.0", "weather@1.1.0"])

    (tmp_path / "weather.yaml").unlink()
    assert (looks(served), labels(served)) == ([False, True, False, False], ["rides@1.0.0"])

    (tmp_path / "rides.yaml").unlink()
    assert (looks(served), labels(served)) == ([False] * 4, ["rides@1.0.0"])


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("weather.yaml", WEATHER.replace("min: -10", "min: 99"), "bad_bounds"),
        ("weather.yaml", WEATHER.replace("topic: inspected.weather", ""), "names no topic"),
        ("copy.yaml", WEATHER, "is named weather too"),
    ],
)
def test_an_unusable_file_is_logged_once_and_holds_up_no_other(served, tmp_path, printed, name, text, words):
    [before] = served.contracts
    (tmp_path / name).write_text(text)
    (tmp_path / "rides.yaml").write_text(RIDES)

    assert (looks(served), labels(served)) == ([False, True, False, False], ["rides@1.0.0", "weather@1.0.0"])
    assert before in served.contracts
    assert printed.getvalue().count("contract_reload_failed") == 1
    assert words in printed.getvalue()
    assert served.unusable == {tmp_path / name}

    (tmp_path / "copy.yaml").unlink(missing_ok=True)
    (tmp_path / "weather.yaml").write_text(WEATHER)
    assert (looks(served), served.unusable) == ([False] * 4, set())


def test_an_edit_takes_effect_in_the_same_session_and_a_plan_outlasts_another_contracts(stream, printed):
    stream.create().send(readings([5, 177.25]))
    judge(stream)
    settings = ConsoleSettings(port=0, group=stream.group, actions=True, paths=[stream.folder])
    log = make_logger(printed, str, as_json=True)
    console = serving_console(connection_of(stream), [load_contract(stream.contract)], settings, log)

    def send_form(page, action, **fields):
        hidden = dict(re.findall(r'name="(csrf_token|digest)" value="([^"]+)"', page.text))
        return client.post(
            action, data={"csrf_token": hidden["csrf_token"], **fields} | (hidden if "note" in fields else {})
        )

    def page_with(path, words):
        return wait_until(lambda: words in (page := client.get(path)).text and page, 60)

    with console as running, httpx2.Client(base_url=running.address, follow_redirects=True, trust_env=False) as client:
        client.get(running.link)
        assert "177.25" in page_with("/test/records/0/1", "Its value").text

        stream.rewrite("fields: [")
        page_with("/test", "does not load")
        stream.rewrite(LEVEL_RULES.replace("max: 100", "max: 200, sensitive: true"))
        record = page_with("/test/records/0/1", "&lt;masked&gt;")
        assert "177.25" not in record.text

        job = send_form(record, "/test/actions", kind="release").url.path
        (stream.folder / "rides.yaml").write_text(RIDES)
        page_with("/", "2 contracts")
        send_form(page_with(job, "Apply this plan"), f"{job}/apply", note="the range was too narrow")
        wait_until(lambda: len(rows_read(stream)) == 2, 60)

    assert rows_read(stream) == readings([5, 177.25])
    assert "Traceback" not in printed.getvalue()


def test_a_change_keeps_the_watch_of_each_contract_that_shares_no_topic_with_it(tmp_path, printed):
    def contract(name, state, quarantine):
        topics = f"{{source: {name}, state: {state}, quarantine: {quarantine}}}"
        (tmp_path / f"{name}.yaml").write_text(WEATHER.replace("inspected.weather", topics).replace("weather", name))
        return load_contract(tmp_path / f"{name}.yaml")

    staying = [contract("b", "s1", "q2"), contract("c", "s2", "q2"), contract("d", "s3", "q3")]
    leaving = [contract("a", "s1", "q1"), contract("e", "s4", "q4")]
    lookout = Lookout(Connection({}, {}), [*staying, *leaving], None, make_logger(printed, str, as_json=True))
    before = lookout.watches

    lookout.serve([*staying, contract("a", "s1", "q1")])

    assert sorted(lookout.watches) == ["a", "b", "c", "d"]
    assert [name for name, watch in lookout.watches.items() if watch is before[name]] == ["d"]
