"""`cutover` moves a stopped group so that it skips nothing, or refuses."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.support.books import Books
from tests.support.stream import offsets, readings
from tests.support.waiting import wait_until


@pytest.fixture
def books(kafka, topic, tmp_path, capsys):
    return Books(kafka.bootstrap, topic, tmp_path, capsys, kafka)


class Model:
    """The consumer that is moved."""

    def __init__(self, bootstrap, source):
        self.group, self._bootstrap, self._source = f"{source}.model", bootstrap, source
        self.flags = ("cutover", "--consumer-group", self.group)

    def consumer(self):
        settings = {"bootstrap.servers": self._bootstrap, "group.id": self.group, "enable.auto.commit": False}
        return closing(Consumer({**settings, "auto.offset.reset": "error", "fetch.wait.max.ms": 10}))

    def has_read(self, *next_offsets, topic=None):
        places = [TopicPartition(topic or self._source, *place) for place in enumerate(next_offsets)]
        with self.consumer() as consumer:
            consumer.commit(offsets=places, asynchronous=False)

    def on_validated(self):
        with self.consumer() as consumer:
            [found] = consumer.committed([TopicPartition(f"{self._source}.validated", 0)], 30)
        return found.offset if found.offset >= 0 else None


@pytest.fixture
def model(kafka, topic):
    return Model(kafka.bootstrap, topic)


def refusals(books, model):
    report = books.report(*model.flags, "--apply", exit_code=1)
    assert (report["applied"], report["moves"]) == (False, [])
    return [(each["code"], each["problem"]) for each in report["refusals"]]


def test_the_consumer_goes_on_with_the_first_good_record_that_it_had_not_read(stream, model):
    stream.create()
    stream.send(readings([1, 500, 2, 3]))
    stream.run()
    stream.send(readings([4, 500, 5, 500, 6]))
    stream.run()
    model.has_read(5)

    assert stream.report(*model.flags, "--apply")["withheld"] == 2

    with model.consumer() as consumer:
        consumer.subscribe([f"{stream.topic}.validated"])
        assert offsets(consumer.consume(2, 30)) == [6, 8]


def test_nothing_changes_without_apply_and_applying_twice_is_harmless(books, model):
    books.create(partitions=2)
    books.write([*range(5), books.original(0, 1)], [0, 2, 4, books.copy(0, 1)], [1, 3])
    books.judged_to(5)
    books.judged_to(1, partition=1)
    model.has_read(3)

    assert books.command(*model.flags) == (
        "Would move the group rides.model from rides to rides.validated:\n"
        "  partition 0: 3 -> 2\n"
        "  partition 1: no offset -> 0\n"
        "Quarantine holds 1 record that it has yet to read, and will get only by a redrive.\n"
        "\n"
        "Nothing was changed. Add --apply to do it.\n"
        "Set isolation.level=read_committed in the consumer. Java clients do not by default,"
        " and would then read the records of aborted transactions too.\n"
    )
    assert model.on_validated() is None
    for _ in range(2):
        assert books.report(*model.flags, "--apply")["applied"]
        assert model.on_validated() == 2


def test_a_released_record_that_it_has_not_read_is_never_passed_over(books, model):
    books.create()
    books.write(range(6), [0, books.released(1), 2, books.released(4), 5], [1, 3, 4])
    books.judged_to(6)

    for has_read, goes_on_from in enumerate([0, 1, 2, 3, 3, 4, 5]):
        model.has_read(has_read)
        assert books.report(*model.flags)["moves"][0]["validated_offset"] == goes_on_from


def test_timestamps_that_run_backwards_cause_no_skip(books, model):
    books.create()
    stamps = [10**12 - each * 10**6 for each in range(600)]
    source = [books.original(each, timestamp=stamp) for each, stamp in enumerate(stamps)]
    books.write(source, [books.copy(each, timestamp=stamp) for each, stamp in enumerate(stamps)])
    books.judged_to(600)
    model.has_read(300)

    assert books.report(*model.flags)["moves"][0]["validated_offset"] == 300


def test_a_running_group_is_refused(books, model):
    books.create()
    books.judged_to(0)
    model.has_read(0)

    with model.consumer() as consumer:
        consumer.subscribe([books.topics.source])
        wait_until(lambda: consumer.poll(0.05) is None and consumer.assignment())

        assert refusals(books, model) == [("running", "the group rides.model is running")]
    assert model.on_validated() is None


def test_a_group_ahead_of_the_gate_is_refused(books, model):
    books.create()
    books.write(range(5), range(3))
    books.judged_to(3)
    model.has_read(4)

    assert books.command(*model.flags, "--apply", exit_code=1) == (
        "The group rides.model was not moved.\n"
        "ahead: the group is at 4 of rides/0, and the gate at 3\n"
        "  hint: let the gate catch up, then try again\n"
    )
    assert model.on_validated() is None


@pytest.mark.parametrize(
    ("validated", "seen", "expired", "cause"),
    [
        ([3, 4], 2, 0, "2 records from before the gate's first run"),
        ([0, 1, 2, 4], 5, 0, "1 record missing from the gate's output"),
        ([0, 1, 2, 3, 4], 5, 2, "1 record whose copy has expired"),
    ],
)
def test_a_move_that_would_skip_a_record_is_refused(books, model, validated, seen, expired, cause):
    books.create()
    books.write(range(5), validated)
    books.judged_to(5, seen=seen)
    books.expire(books.topics.validated, expired)
    model.has_read(1)

    assert refusals(books, model) == [("would_skip", f"the group would skip {cause}")]
    assert model.on_validated() is None


def test_a_group_that_has_gone_on_since_its_move_is_not_wound_back(books, model):
    books.create()
    books.write(range(5), range(5))
    books.judged_to(5)
    model.has_read(1)
    model.has_read(4, topic=books.topics.validated)

    assert [code for code, _ in refusals(books, model)] == ["already_moved"]
    assert model.on_validated() == 4


def test_the_documented_acls_are_enough_for_audit_and_cutover(books, model, kafka, topic):
    books.create(validated={"cleanup.policy": "compact"})
    books.write([0, books.original(1, key=b"key 0"), 2], [books.copy(1, key=b"key 0"), 2])
    books.judged_to(3)
    model.has_read(2)
    login = kafka.add_user(topic, "a-password")
    for name in vars(books.topics).values():
        kafka.allow(topic, "topic", name, "read")
    flags = [word for key, value in login.items() for word in ("-X", f"{key}={value}")]
    books.bootstrap = kafka.secure_bootstrap

    blind = books.report("audit", *flags, exit_code=1)

    assert (blind["validated"], blind["lost"]) == (2, 1)
    assert blind["notes"][0].startswith("Whether rides.validated is compacted or expires is unknown.")
    assert "describe the group rides.model" in books.command(*model.flags, *flags, "--apply", exit_code=3)

    kafka.allow(topic, "group", model.group, "read")

    assert books.report(*model.flags, *flags, "--apply")["applied"]
    assert model.on_validated() == 1


@pytest.mark.parametrize(
    ("name", "problem"),
    [("{}.typo", "has no offsets on rides"), ("{}", "is the gate's own group"), (" ", "cannot name a group")],
)
def test_a_wrong_group_is_explained(books, name, problem):
    books.create()

    assert problem in books.command("cutover", "--consumer-group", name.format(books.group), exit_code=2)
