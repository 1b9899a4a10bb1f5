"""A schema id for which the registry keeps failing holds up the partitions that reach it, and no others."""

from tests.support.stream import LEVEL_RULES, READING, offsets, readings

RULES = LEVEL_RULES + "window: {size: 10, max_wait: 50ms}"
SECRET = READING | {"doc": "another id"}


def deny_the_id_of(stream, raw, status):
    wanted = f"/schemas/ids/{int.from_bytes(raw.value[1:5])}"
    stream.registry.fail(status, only=lambda _, target: target.partition("?")[0] == wanted)


def in_partition(messages, number):
    return offsets([message for message in messages if message.partition() == number])


def test_only_the_partition_that_reaches_a_denied_id_waits_and_it_stops_at_a_windows_end(stream):
    stream.create(RULES, partitions=2).send(readings([5] * 25), partition=0)
    stream.send(readings([5]), SECRET, partition=0)
    deny_the_id_of(stream, stream.encode(readings([5]), SECRET)[0], 403)
    process = stream.start()
    process.wait_for(lambda: process.logs("waiting"), 60)

    stream.send(readings([5] * 3), partition=1)

    process.wait_for(lambda: process.metric("records_total") == 23, what="the other partition to flow")
    assert (in_partition(stream.validated(), 0), in_partition(stream.validated(), 1)) == (list(range(20)), [0, 1, 2])
    assert "it holds up partition 0" in process.get("/readyz")[1]
    assert (process.metric("waiting", dependency="registry"), process.metric("lag_records", partition=0)) == (1, 6)
    stream.registry.heal()
    stream.await_verdicts(process, 29)
    assert (in_partition(stream.validated(), 0), stream.quarantined()) == (list(range(26)), [])


def test_a_failing_id_in_one_partitions_last_window_does_not_keep_the_others_from_being_restored(stream):
    stream.create(RULES, partitions=2).send(readings([5]), SECRET, partition=0)
    stream.run()
    for partition in (0, 1):
        stream.send(readings([5]), partition=partition)
    deny_the_id_of(stream, stream.encode(readings([5]), SECRET)[0], 500)

    process = stream.start()

    process.wait_for(lambda: process.logs("waiting") and process.metric("records_total"), 60)
    assert (in_partition(stream.validated(), 0), in_partition(stream.validated(), 1)) == ([0], [0])
    stream.registry.heal()
    stream.await_verdicts(process, 2)
    assert in_partition(stream.validated(), 0) == [0, 1]
