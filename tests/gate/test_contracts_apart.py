"""Several contracts in one process, and starts that have to wait."""

import signal

import pytest

from tests.support.stream import LEVEL_RULES, Stream, offsets, readings


@pytest.fixture
def contract(kafka, registry, gate, topic, tmp_path):
    """Gives a stream whose contract lies in its own folder under `tmp_path`. Its topic is not created."""

    def write(name, rules=LEVEL_RULES):
        (tmp_path / name).mkdir(exist_ok=True)
        stream = Stream(kafka, registry, gate, f"{topic}-{name}", tmp_path / name)
        stream.rewrite(rules)
        stream.contract.write_text(stream.contract.read_text().replace("name: test", f"name: {stream.topic}"))
        return stream

    return write


def with_records(stream):
    stream.kafka.create_topic(stream.topic)
    stream.send(readings([1, 500]))
    return stream


def await_verdicts(process, stream, count=2):
    process.wait_for(lambda: process.metric("records_total", contract=stream.topic) == count, 60, "the verdicts")


def test_a_contract_without_its_topic_alerts_and_is_retried_while_the_other_runs(contract, gate, tmp_path):
    late, sound = contract("a-late"), with_records(contract("b-sound"))
    process = gate(tmp_path)
    process.wait_for(lambda: process.logs("contract_failed") and process.logs("started"), 60)

    await_verdicts(process, sound)
    assert process.get("/readyz") == (503, f"{late.topic}: not started: the topic {late.topic} does not exist\n")
    assert process.get("/healthz")[0] == 200
    assert [process.metric("start_failed", contract=each.topic) for each in (late, sound)] == [1, 0]

    sound.contract.rename(tmp_path / "renamed.yaml")
    process.wait_for(lambda: len(process.logs("started")) == 2, what="the only sound contract to start again")

    await_verdicts(process, with_records(late))
    assert process.wait_ready().metric("start_failed") == 0
    assert len(process.logs("contract_failed")) == 1
    assert process.terminate() == 0


def test_until_end_lets_the_others_finish_and_then_exits_3(contract, gate, tmp_path):
    late, sound = contract("a-late"), with_records(contract("b-sound"))

    process = gate(tmp_path, "--until-end")

    assert process.wait() == 3
    assert f"the topic {late.topic} does not exist" in process.output
    assert offsets(sound.validated()) == [0]


def test_the_process_exits_3_if_no_contract_can_start_and_2_if_one_is_unusable(contract, gate, tmp_path):
    first, second = contract("first"), contract("second")
    assert gate(tmp_path, "--wait").wait() == 3

    with_records(first)
    with_records(second)
    contract("second", f"{LEVEL_RULES}reader_schemas: [{{subject: nobody}}]")

    assert gate(tmp_path).wait() == 2


def test_files_that_come_to_and_go_from_a_folder_take_effect_with_no_restart(contract, gate, tmp_path):
    first = with_records(contract("first"))
    process = gate(tmp_path).wait_ready()

    (tmp_path / "broken.yaml").write_text("name: [")
    (tmp_path / "loop.yaml").symlink_to("loop.yaml")
    (tmp_path / "twin.yaml").write_text(first.contract.read_text())
    second = with_records(contract("second"))
    await_verdicts(process, second)
    process.wait_for(lambda: process.metric("unusable_contract_files") == 3)
    assert "twin.yaml: not started: 2 contracts are named" in process.get("/readyz")[1]

    for name in ("broken", "loop", "twin"):
        (tmp_path / f"{name}.yaml").unlink()
    first.contract.unlink()
    process.wait_for(lambda: first.topic not in process.get("/metrics")[1], what="its metrics to go")
    first.send(readings([2]))
    second.contract.rename(tmp_path / "renamed.yaml")
    process.wait_for(lambda: len(process.logs("contract_added")) == 2)
    second.send(readings([2]))

    await_verdicts(process.wait_ready(), second, 3)
    assert (offsets(first.validated()), offsets(second.validated())) == ([0], [0, 2])
    assert process.logs("contract_reload_failed") == []
    assert process.terminate() == 0


def test_a_contract_that_cannot_start_is_mended_by_an_edit(contract, gate, tmp_path):
    with_records(contract("sound"))
    mistyped = with_records(contract("mistyped"))
    right = mistyped.contract.read_text()
    mistyped.contract.write_text(right.replace(f"topic: {mistyped.topic}", "topic: no-such-topic"))
    process = gate(tmp_path)
    process.wait_for(lambda: process.logs("contract_failed"), 60)

    mistyped.contract.write_text(right)

    await_verdicts(process.wait_ready(), mistyped)


def test_with_wait_a_gate_outlasts_servers_that_are_down_at_its_start(stream, kafka, registry):
    stream.create().send(readings([1, 500]))
    registry.hang()
    kafka.stop()
    try:
        process = stream.start("--wait")
        process.wait_for(lambda: process.logs("waiting"), 60)
        assert (process.get("/healthz")[0], process.get("/readyz")[0]) == (200, 503)
        assert process.metric("waiting", dependency="kafka") == 1
    finally:
        kafka.start()
    process.wait_for(lambda: process.metric("waiting", dependency="registry") == 1, 60, "the wait for the registry")

    registry.heal()

    stream.await_verdicts(process, 2)
    assert (process.metric("waiting"), offsets(stream.validated())) == (0, [0])


def test_a_static_member_that_restarts_under_the_consumer_protocol_waits_for_its_old_session(stream):
    flags = ["-X", "group.protocol=consumer", "-X", "group.instance.id=gate-0"]
    first = stream.create().start(*flags).wait_ready()
    second = stream.start(*flags)
    second.wait_for(lambda: "group.instance.id" in second.output, 60, "the refusal")

    first.signal(signal.SIGKILL)
    stream.send(readings([1, 500]))

    stream.await_verdicts(second, 2)
    assert (offsets(stream.validated()), offsets(stream.quarantined())) == ([0], [1])
