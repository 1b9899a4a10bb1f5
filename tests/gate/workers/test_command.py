"""`run --workers` as an operator meets it. tests/chaos/check_workers.py has what takes longer."""

import json
import os
import signal
from pathlib import Path

import pytest

from gatekeeper.cli.main import main
from tests.support.child import free_port
from tests.support.gate import GateProcess
from tests.support.judging import write_contract
from tests.support.stream import LEVEL_RULES
from tests.support.waiting import wait_until
from tests.support.workers import await_sharing, is_running, members, pids, scrape, send_to_each, sources, whole_log

PROMPT_RULES = LEVEL_RULES + "window: {max_wait: 50ms}\n"
VALIDATED, QUARANTINED = ("records_total", "validated"), ("records_total", "quarantined")


def await_values(gate, wanted):
    gate.wait_for(lambda: wanted.items() <= scrape(gate).items(), 60, str(wanted))


def test_two_workers_are_one_gate_through_a_death_a_freeze_a_reload_and_ctrl_c(stream):
    stream.create(PROMPT_RULES, partitions=4)
    # The session outlasts the test, so a new worker gets partitions only by taking its predecessor's place.
    member = "group.instance.id=pod-0\nsession.timeout.ms=200000\nssl.key.password=open-sesame"
    gate = stream.start(env={"GATEKEEPER_WORKERS": "2", "GATEKEEPER_X": member})
    await_sharing(gate, stream, [2, 2])
    send_to_each(stream, 4, [1, 2, 500])
    waiting = {("waiting_records", str(partition)): 1 for partition in range(4)}
    await_values(gate, {VALIDATED: 8, QUARANTINED: 4, ("assigned_partitions",): 4, ("workers_running",): 2, **waiting})
    before, first = scrape(gate), pids(gate)

    assert (before[("unregistered_schemas",)], gate.logs("schema_not_registered")) == (0, [])
    assert sorted(each.group_instance_id for each in members(stream)) == ["pod-0.0", "pod-0.1"]
    assert [line["worker"] for line in gate.logs("topic_created")] == [0, 0, 0]
    assert not any(b"sesame" in Path(f"/proc/{pid}/cmdline").read_bytes() for pid in first.values())
    libraries = {pid: Path(f"/proc/{pid}/maps").read_text() for pid in (gate.pid, first[0])}
    assert [("polars" in each, "numpy" in each) for each in libraries.values()] == [(False, False), (True, True)]

    os.kill(first[1], signal.SIGKILL)
    gate.wait_for(lambda: gate.logs("worker_ended"), 30, "the death to be seen")
    assert gate.get("/healthz")[0] == 200
    assert scrape(gate)[VALIDATED] == 8
    send_to_each(stream, 4, [3])
    await_values(gate, {VALIDATED: 12, QUARANTINED: 4, ("worker_replacements_total",): 1, **waiting})
    after = scrape(gate)
    counts = [series for series in before if series[0].endswith(("_total", "_bucket", "_count", "_sum"))]
    assert [series for series in counts if after[series] < before[series]] == []
    assert pids(gate)[0] == first[0]

    gate.signal(signal.SIGHUP)
    gate.wait_for(lambda: {line["worker"] for line in gate.logs("contract_reloaded")} == {0, 1}, 30, "both to reload")
    os.kill(first[0], signal.SIGSTOP)
    assert scrape(gate)[VALIDATED] == 12
    os.killpg(gate.pid, signal.SIGINT)

    assert gate.wait(60) == 0
    assert not any(map(is_running, pids(gate).values()))
    assert {line["event"] for line in whole_log(gate) if "worker" not in line} == {"listening", "stopped"}
    [stopped] = gate.logs("stopped")
    assert (stopped["validated"], stopped["quarantined"], stopped["reasons"]) == (12, 4, {"out_of_range level": 4})
    assert sources(stream.validated()) == [f"{partition}/{offset}" for partition in range(4) for offset in (0, 1, 3)]


def test_a_worker_without_a_partition_is_ready_and_none_outlives_a_killed_parent(stream):
    stream.create(PROMPT_RULES)
    gate = stream.start("--workers", 2)
    await_sharing(gate, stream, [0, 1])
    assert gate.metric("assigned_partitions") == 1

    gate.kill()

    wait_until(lambda: not any(map(is_running, pids(gate).values())), 40, "the workers to end")
    assert sorted(line["worker"] for line in whole_log(gate) if line["event"] == "worker_orphaned") == [0, 1]


def test_a_single_pass_gives_one_summary(stream):
    stream.create(partitions=3)
    send_to_each(stream, 3, [1, 2, 500])

    gate = stream.run("--workers", 2)

    assert [(line["validated"], line["quarantined"]) for line in gate.logs("stopped")] == [(6, 3)]
    assert (len(stream.validated()), len(stream.quarantined()), gate.logs("worker_ended")) == (6, 3, [])


def test_a_refusal_at_the_start_is_said_once_and_ends_the_command(stream):
    stream.rewrite(LEVEL_RULES)

    gate = stream.start("--workers", 2)

    assert gate.wait(60) == 3
    assert [line["event"] for line in gate.logs()] == ["listening", *["worker_started"] * 2, "contract_failed"]
    assert gate.output.splitlines()[4:] == [
        f"the topic {stream.topic} does not exist",
        "  hint: check its name, and which cluster this is",
    ]


@pytest.mark.slow
def test_a_mistake_in_a_contract_is_said_once_with_the_usual_code(tmp_path):
    contract = write_contract(tmp_path, "topic: a\nfields:\n  level: {type: double, min: 5, max: 1}\n")

    with GateProcess(contract, "--workers", 2, bootstrap=f"127.0.0.1:{free_port()}", registry_url=None) as gate:
        assert gate.wait(60) == 2

    assert gate.output.count("bad_bounds") == 1
    assert len(gate.logs("worker_started")) == 2


@pytest.mark.parametrize(
    ("flags", "name", "prefixed"),
    [
        (["--workers", "3"], "g.", True),
        (["--workers", "3", "-X", "transactional.id=mine"], "mine.", True),
        (["--workers", "1", "-X", "transactional.id=mine"], "mine", False),
    ],
)
def test_the_plan_has_an_acl_for_the_ids_of_all_workers(tmp_path, capsys, monkeypatch, flags, name, prefixed):
    monkeypatch.setenv("POLARS_MAX_THREADS", "1")
    contract = write_contract(tmp_path, f"topic: a\n{LEVEL_RULES}")

    with pytest.raises(SystemExit):
        main(["run", str(contract), "--group", "g", "--plan", "--format", "json", *flags])

    [plan] = json.loads(capsys.readouterr().out)["plans"]
    grants = [(each["name"], each["prefixed"]) for each in plan["acls"] if each["resource"] == "transactional_id"]
    assert grants == [(name, prefixed)]
