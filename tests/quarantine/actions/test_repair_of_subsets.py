"""One producer of four goes wrong under a learned contract: the summary, `repair`, `escaped` and `redrive`."""

import polars as pl
import pytest

from gatekeeper.cli.main import main
from tests.support.fares import create, in_paise, incident, repair, rides, send_judged, spoilt, validated_by_id
from tests.support.on_call import ask, redrive, rows_read, say

TRUTH = rides(3600)
POD_2 = [number for number in range(1500, 2500) if number // 2 % 4 == 2]


def host(row):
    return [("x-host", b"pod-%d" % (row["id"] // 2 % 4))]


@pytest.fixture
def learned(stream):
    """With two partitions."""
    history = stream.folder / "history.csv"
    pl.DataFrame(rides(4000)).drop("id").write_csv(history)
    create(stream, partitions=2).contract.unlink()
    with pytest.raises(SystemExit, match="0"):
        main(["learn", str(history), "-o", str(stream.contract), "--topic", stream.topic, "--window", "150"])
    stream.contract.write_text(stream.contract.read_text() + "producer: {header: x-host}\n")
    return stream


def test_its_records_are_named_and_repaired_while_the_others_have_flowed(learned):
    send_judged(learned, in_paise(TRUTH, POD_2), partitions=2, headers=host)
    found, shown = incident(learned), say(learned, "quarantine summary", exit_code=1)
    as_they_are = redrive(learned, exit_code=1)
    by_hand = "--where", "header('x-host') = 'pod-2'", "--fix"
    rightly = redrive(learned, *by_hand, "fare = fare / 100")
    wrongly = redrive(learned, *by_hand, "fare = fare / 50", exit_code=1)
    [episode] = repair(learned, found["id"], "--apply")["episodes"]

    assert f"all {len(POD_2)} came from x-host=pod-2, and nothing else did" in shown
    assert [each["released"] for each in (as_they_are, wrongly, rightly)] == [0, 0, len(POD_2)]
    assert (episode["fix"], episode["sent_by"], episode["sent_nothing_else"]) == (len(POD_2), "x-host=pod-2", True)
    assert validated_by_id(learned) == TRUTH
    assert ask(learned, "audit")["clean"]


def test_what_passed_before_it_was_plain_is_listed_as_escaped(learned):
    sent = spoilt(TRUTH, POD_2, fare=lambda fare: fare * 12)
    for part in (sent[:1510], sent[1510:]):
        send_judged(learned, part, partitions=2, headers=host)
    wrong = sorted(row["id"] for row in rows_read(learned) if row != TRUTH[row["id"]])

    told = incident(learned)
    [found] = ask(learned, "quarantine escaped", told["id"], exit_code=1)["episodes"]

    spans = [(own["partition"], *span) for own in found["partitions"] for span in own["source_offsets"]]
    assert sorted(2 * at + partition for partition, first, last in spans for at in range(first, last + 1)) == wrong
    assert told["onsets"] == [{"partition": each, "offset": 750} for each in range(2)]


def test_marked_records_are_listed_as_escaped_and_no_repair_is_offered(learned):
    learned.contract.write_text(learned.contract.read_text() + "drift: {on_fail: mark}\n")
    send_judged(learned, in_paise(TRUTH, POD_2)[:2400], partitions=2, headers=host)
    [told] = ask(learned, "quarantine summary")["incidents"]

    [found] = ask(learned, "quarantine escaped", told["id"], exit_code=1)["episodes"]

    assert found["records"] == found["marked"] == sum(number < 2400 for number in POD_2)
    assert [line.split()[1:3] for line in told["next"]] == [
        ["quarantine", "escaped"],
        ["accept", str(learned.contract)],
    ]
    assert "--force" in told["next"][-1].split()
