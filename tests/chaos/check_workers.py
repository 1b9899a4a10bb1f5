"""`make test-cluster`: what befalls `run --workers` and takes too long for `make test`. One broker is enough."""

import os
import signal
from contextlib import contextmanager

import pytest

from tests.chaos.traffic import watching_writes
from tests.support.judging import HEAD
from tests.support.stream import LEVEL_RULES, readings
from tests.support.topics import read_all
from tests.support.waiting import wait_until
from tests.support.workers import QUICK, await_sharing, is_running, pids, scrape, send_to_each, sources, whole_log

pytestmark = pytest.mark.timeout(600)

PROMPT_RULES = LEVEL_RULES + "window: {max_wait: 50ms}\n"
HALTING_RULES = "fields:\n  id: {type: long}\n  level: {type: double, max: 100, on_fail: halt}\n"
SLOW_CHECK = """
import pathlib, time
import pandera.polars as pa

def slow(level):
    pathlib.Path({marker!r}).touch()
    time.sleep(120)
    return True

Readings = pa.DataFrameSchema(dict(level=pa.Column(float, pa.Check(slow, element_wise=True))))
"""


def await_validated(gate, stream, partitions, each):
    """Exactly these, so a record that came twice fails it too."""
    wanted = sorted(f"{partition}/{offset}" for partition in range(partitions) for offset in range(each))
    gate.wait_for(lambda: sources(stream.validated()) == wanted, 90, f"{each} records of each partition")


@contextmanager
def away(kafka):
    kafka.stop()
    try:
        yield
    finally:
        kafka.start()


def workers_of(gate, event, **keys):
    return sorted(line["worker"] for line in gate.logs(event) if keys.items() <= line.items())


@pytest.mark.parametrize("protocol", [QUICK, ("-X", "group.protocol=consumer", "-X", "group.instance.id=pod")])
def test_a_frozen_worker_fails_the_probes_holds_up_no_scrape_and_is_replaced(stream, protocol):
    stream.create(PROMPT_RULES, partitions=2)
    gate = stream.start("--workers", 2, *protocol)
    await_sharing(gate, stream, [1, 1])

    os.kill(frozen := pids(gate)[1], signal.SIGSTOP)
    send_to_each(stream, 2, [1])

    gate.wait_for(lambda: "worker 1: has not answered" in gate.get("/healthz")[1], 30, "liveness to fail")
    assert (gate.get("/readyz")[0], scrape(gate)[("workers_running",)]) == (503, 1)
    gate.wait_for(lambda: pids(gate)[1] != frozen, 60, "a new worker")
    await_sharing(gate, stream, [1, 1])
    await_validated(gate, stream, 2, 1)
    assert (is_running(frozen), gate.get("/healthz")[0]) == (False, 200)


def test_a_command_that_is_frozen_whole_blames_no_worker(stream):
    stream.create(PROMPT_RULES, partitions=2)
    gate = stream.start("--workers", 2, *QUICK)
    await_sharing(gate, stream, [1, 1])

    os.killpg(gate.pid, signal.SIGSTOP)
    with pytest.raises(TimeoutError):
        gate.wait(20)
    os.killpg(gate.pid, signal.SIGCONT)

    send_to_each(stream, 2, [1])
    await_validated(gate, stream, 2, 1)
    assert gate.logs("worker_ended") == []


def test_a_replacement_aborts_the_transaction_that_its_predecessor_left_open(stream):
    stream.create(PROMPT_RULES, partitions=2)
    # Longer than the test waits, so only fencing can end it.
    gate = stream.start("--workers", 2, "-X", "session.timeout.ms=3000", "-X", "transaction.timeout.ms=600000")
    await_sharing(gate, stream, [1, 1])
    sent = 0

    def written(committed):
        return len(read_all(stream.kafka.bootstrap, f"{stream.topic}.validated", committed=committed))

    for _ in range(10):
        with watching_writes(stream.kafka, f"{stream.topic}.validated") as writes:
            os.killpg(gate.pid, signal.SIGSTOP)
            send_to_each(stream, 2, [1] * 20_000)
            sent += 20_000
            os.killpg(gate.pid, signal.SIGCONT)
            wait_until(lambda: any(writes() for _ in range(500)), 60, "a write")
            for pid in pids(gate).values():
                os.kill(pid, signal.SIGKILL)
        await_validated(gate, stream, 2, sent)
        await_sharing(gate, stream, [1, 1])
        if written(committed=False) > written(committed=True):
            return
    pytest.fail("no kill fell inside a transaction")


def test_the_number_of_workers_may_change_after_a_kill(stream):
    stream.create(PROMPT_RULES, partitions=3)

    for run, count in enumerate((1, 3, 2, 1), start=1):
        gate = stream.start("--workers", count, "-X", "group.instance.id=pod", *QUICK)
        send_to_each(stream, 3, [1] * 100)
        await_sharing(gate, stream, {1: [3], 2: [1, 2], 3: [1, 1, 1]}[count])
        await_validated(gate, stream, 3, 100 * run)
        os.killpg(gate.pid, signal.SIGKILL)
        gate.wait()


def test_a_second_command_with_the_same_ids_ends_the_first_whole(stream):
    stream.create(PROMPT_RULES, partitions=2)
    first = stream.start("--workers", 2, "-X", "group.instance.id=pod")
    await_sharing(first, stream, [1, 1])

    second = stream.start("--workers", 2, "-X", "group.instance.id=pod")

    assert first.wait(90) == 3
    assert (first.output.count("hint: give each gate its own"), len(first.logs("worker_started"))) == (1, 2)
    await_sharing(second, stream, [1, 1])
    send_to_each(stream, 2, [1])
    await_validated(second, stream, 2, 1)


def test_workers_follow_a_folder_and_outlast_a_death_while_a_file_is_spoilt(stream, gate, tmp_path):
    stream.create(PROMPT_RULES, partitions=2)
    (folder := tmp_path / "contracts").mkdir()

    def write(name, rules=PROMPT_RULES):
        outputs = ", ".join(f"{kind}: {stream.topic}.{name}.{kind}" for kind in ("validated", "quarantine", "state"))
        head = HEAD.replace("name: test", f"name: {name}")
        (folder / f"{name}.yaml").write_text(f"{head}topic: {{source: {stream.topic}, {outputs}}}\n{rules}")

    def replace_a_worker():
        os.kill(old := pids(running)[1], signal.SIGKILL)
        running.wait_for(lambda: pids(running)[1] != old, 60, "a new worker")

    write("first")
    running = gate(folder, "--workers", 2, "--group", f"{stream.topic}.{{name}}", *QUICK).wait_ready()
    send_to_each(stream, 2, [1])

    write("second")
    running.wait_for(lambda: running.metric("records_total", contract="second") == 2, 60, "the new contract")
    await_sharing(running, stream, [1, 1], f"{stream.topic}.second")
    assert workers_of(running, "contract_added") == [0, 1]

    write("third", "fields: [")
    running.wait_for(lambda: workers_of(running, "contract_not_added") == [0, 1], 60, "both to refuse the file")
    replace_a_worker()
    running.wait_for(lambda: workers_of(running, "contract_not_added") == [0, 1, 1], 60, "the new one to refuse it")
    assert running.metric("unusable_contract_files") == 1
    (folder / "third.yaml").unlink()

    write("first", "fields: [")
    running.wait_for(lambda: running.metric("contract_reload_failed") == 1, 60, "the reload to fail")
    replace_a_worker()
    running.wait_for(lambda: "first.yaml" in running.logs("worker_ended")[-1]["cause"], 60, "a refusal")
    send_to_each(stream, 2, [1])
    running.wait_for(lambda: running.metric("records_total", contract="first") == 4, 60, "the other to go on")

    write("first")
    (folder / "second.yaml").unlink()
    running.signal(signal.SIGHUP)
    await_sharing(running, stream, [1, 1], f"{stream.topic}.first")
    running.wait_for(lambda: 'contract="second"' not in running.get("/metrics")[1], 60, "its series to go")
    assert running.terminate() == 0
    assert [line["contract"] for line in whole_log(running) if line["event"] == "stopped"] == ["first", "second"]


def test_shadows_wait_for_kafka_and_start_from_the_latest_offsets(stream):
    stream.create(PROMPT_RULES, partitions=2)
    send_to_each(stream, 2, [1, 2, 3])

    with away(stream.kafka):
        gate = stream.start("--workers", 2, "--shadow", "--wait", "--start", "latest")
        gate.wait_for(lambda: gate.logs("waiting"), 60, "the wait")
        assert (gate.get("/healthz")[0], gate.metric("waiting", dependency="kafka")) == (200, 1)
        assert gate.get("/readyz")[1].splitlines()[1:] == ["worker 1: starting"]

    await_sharing(gate, stream, [1, 1], f"{stream.group}.shadow")
    send_to_each(stream, 2, [500])
    gate.wait_for(lambda: gate.metric("records_total") == 2, 60, "two verdicts")
    assert gate.metric("shadow") == 1
    # As systemd does.
    os.killpg(gate.pid, signal.SIGTERM)
    assert gate.wait() == 0
    assert [(line["validated"], line["quarantined"]) for line in gate.logs("stopped")] == [(0, 2)]
    assert f"{stream.topic}.validated" not in stream.kafka.admin.list_topics(timeout=30).topics


def test_a_replacement_waits_out_an_outage_that_would_have_ended_a_start(stream):
    stream.create(PROMPT_RULES, partitions=2)
    gate = stream.start("--workers", 2, *QUICK)
    await_sharing(gate, stream, [1, 1])

    with away(stream.kafka):
        os.kill(pids(gate)[0], signal.SIGKILL)
        gate.wait_for(lambda: 0 in workers_of(gate, "waiting"), 60, "the new worker to wait")

    send_to_each(stream, 2, [1])
    await_validated(gate, stream, 2, 1)
    assert len(gate.logs("worker_ended")) == 1


def test_a_single_pass_ends_when_every_worker_has_a_halted_partition(stream):
    stream.create(HALTING_RULES, partitions=2)
    send_to_each(stream, 2, [1, 500, 2])
    member = ("--workers", 2, "-X", "group.instance.id=pass", "-X", "session.timeout.ms=200000")
    # Static members keep their shares, so that the second run has one partition in each worker from its start.
    sharing = stream.start(*member)
    await_sharing(sharing, stream, [1, 1])
    sharing.wait_for(lambda: sharing.metric("halted_partitions") == 2, 60, "both halts")
    assert sharing.terminate() == 0

    gate = stream.run(*member, exit_code=1)

    assert workers_of(gate, "partitions_restored") == [0, 1]
    assert sources(stream.validated()) == ["0/0", "1/0"]


def test_a_second_signal_leaves_no_worker(stream):
    (stream.folder / "checks.py").write_text(SLOW_CHECK.format(marker=str(stream.folder / "busy")))
    stream.create(PROMPT_RULES + "pandera: checks:Readings\n")
    stream.send(readings([77]))
    gate = stream.start("--workers", 2)
    gate.wait_for((stream.folder / "busy").exists, 90, "the check to begin")

    gate.signal(signal.SIGINT)
    gate.wait_for(lambda: gate.get("/readyz")[1] == "stopping\n", 30, "the stop to begin")
    gate.signal(signal.SIGINT)

    assert gate.wait() == -signal.SIGINT
    wait_until(lambda: not any(map(is_running, pids(gate).values())), 10, "the workers to end")
    assert gate.logs("worker_orphaned") == []


def test_a_crash_is_one_line_of_the_log_and_the_worker_is_replaced(stream):
    (stream.folder / "checks.py").write_text("class Panic(BaseException): ...\nraise Panic('no Exception')\n")
    stream.create(LEVEL_RULES + "pandera: checks:Readings\n")

    gate = stream.start("--workers", 2)

    gate.wait_for(lambda: workers_of(gate, "worker_started") == [0, 0, 1], 60, "a new worker")
    crash = next(line for line in whole_log(gate) if line["event"] == "worker_crashed")
    assert (crash["worker"], crash["level"]) == (0, "error")
    assert crash["exception"].endswith("Panic: no Exception")


def test_a_teams_check_that_ends_its_process_ends_a_single_pass(stream):
    (stream.folder / "checks.py").write_text("import os\nos._exit(7)\n")
    stream.create(LEVEL_RULES + "pandera: checks:Readings\n")
    stream.send(readings([1]))

    gate = stream.run("--workers", 2, exit_code=3)

    assert "worker 0 has ended 5 times in a row, so the command stops: it exited with code 7" in gate.output
