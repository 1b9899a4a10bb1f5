"""Records that a window rule held are judged as windows again."""

from confluent_kafka import TopicPartition

from gatekeeper.contract.loader import load_contract
from gatekeeper.quarantine.actions.redrive.action import Redrive
from tests.support.judging import record
from tests.support.on_call import ask, connection_of, failing, judge, redrive, rows_read, say
from tests.support.stream import LEVEL_RULES, offsets, readings
from tests.support.topics import Raw, headers_of, send

WINDOWED = LEVEL_RULES + "window: {size: 40}\n"
GOOD = [5 + number % 37 for number in range(120)]
TENFOLD = [level * 10 if 45 <= number < 105 else level for number, level in enumerate(GOOD)]
"""Offsets 40 to 119 are held: good ones at both edges, and bad ones in range among the rest."""
FIX = ("--fix", "level = level / 10")


def hold_tenfold(stream):
    stream.create(WINDOWED)
    stream.send(readings(TENFOLD))
    judge(stream)
    assert offsets(stream.quarantined()) == list(range(40, 120))


def levels(stream):
    return [row["level"] for row in sorted(rows_read(stream), key=lambda row: row["id"])]


def test_no_selection_and_no_bad_fix_gets_part_of_a_failed_window_past_the_gate(stream):
    hold_tenfold(stream)

    for flags in ([], ["--reason", "fail_share"], ["--offsets", "74..79"], ["--where", "level <= 100"]):
        assert redrive(stream, *flags, exit_code=1)["released"] == 0
    assert redrive(stream, "--force", exit_code=1)["released"] == 26

    stream.rewrite(WINDOWED.replace("max: 100", "max: 100, varies: true"))
    assert failing(redrive(stream, "--fix", "level = 0", "--offsets", "40..", exit_code=1)) == {"stuck": 80}

    stream.rewrite(WINDOWED.replace("max: 100", "max: 500"))
    assert redrive(stream, "--apply")["released"] == 80


def test_a_fix_spares_records_that_broke_no_rule_until_they_are_selected(stream):
    hold_tenfold(stream)

    shown = say(stream, "quarantine redrive", *FIX, "--apply", exit_code=1)

    assert "Released 54 of 80 records" in shown
    assert "may be good: 26, at offsets 40..119 of partition 0\n  0/40  level 8 → 0.8\n" in shown
    assert failing(redrive(stream, "--apply", exit_code=1)) == {"fail_share": 26}
    assert redrive(stream, *FIX, "--offsets", "45..104", "--apply")["fixed_clean"]["count"] == 6
    assert redrive(stream, "--apply")["redriven"]["count"] == 20
    assert levels(stream) == GOOD


def test_selecting_by_the_suspect_value_clears_none_of_the_others(stream):
    hold_tenfold(stream)

    redrive(stream, *FIX, "--where", "level > 100", "--offsets", "0..", "--apply")

    assert failing(redrive(stream, exit_code=1)) == {"fail_share": 26}
    assert redrive(stream, "--offsets", "40..44")["released"] == 5


def test_the_edges_pass_once_the_bad_records_are_dismissed_by_their_offsets(stream):
    hold_tenfold(stream)

    ask(stream, "quarantine dismiss", "--offsets", "45..104", "--note", "lost", "--apply")

    assert redrive(stream, "--apply")["released"] == 20


def test_a_few_records_that_an_early_verdict_held_stay_held_even_once_the_source_has_expired(stream):
    stream.create(WINDOWED.replace("max: 100", "max: 100, varies: true"))
    stream.send(readings([*GOOD[:45], *[7] * 38]))
    judge(stream)
    stream.send(readings([7] * 3, first_id=83))
    judge(stream)
    assert offsets(stream.quarantined()) == [83, 84, 85]

    assert failing(redrive(stream, exit_code=1)) == {"stuck": 3}
    [emptied] = stream.kafka.admin.delete_records([TopicPartition(stream.topic, 0, -1)]).values()
    emptied.result()
    assert failing(redrive(stream, exit_code=1)) == {"stuck": 3}


def test_one_keys_failure_is_judged_among_the_records_of_the_others(stream):
    stream.create(WINDOWED)
    broken = [number >= 40 and number % 4 > 0 for number in range(120)]
    sent = [level * 10 if bad else level for level, bad in zip(GOOD, broken, strict=True)]
    stream.send(readings(sent), key=lambda row: b"a" if row["id"] % 4 else b"b")
    judge(stream)

    assert redrive(stream, exit_code=1)["released"] == 0
    assert redrive(stream, *FIX, "--key", "a", "--offsets", "40..", "--apply")["released"] == 60
    assert levels(stream) == GOOD


def test_a_window_stays_whole_where_a_header_was_cut_whatever_the_state_of_the_group(stream):
    """The record at 43 breaks so many rules that its `gatekeeper.finding` has no room for the window's."""
    names = [f"f{number}" for number in range(36)]
    stream.create(LEVEL_RULES + "".join(f"  {name}: {{type: long, max: 1}}\n" for name in names) + "window: {size: 40}")
    rows = [row | dict.fromkeys(names, 9 if row["id"] == 43 else 0) for row in readings(TENFOLD)]
    stream.send(rows, record("Wide", id="long", level="double", **dict.fromkeys(names, "long")))
    judge(stream)
    assert "since_offset" not in headers_of(stream.quarantined()[3])["gatekeeper.finding"]
    contract = load_contract(stream.contract)
    send(stream.kafka.bootstrap, contract.topics.state, [Raw(b"junk", b"damaged/0/progress", partition=0)])

    for group in (stream.group, "never-ran", "damaged"):
        report = Redrive(contract, group).plan(connection_of(stream))
        assert (group, report.released, report.remaining) == (group, 0, 80)
