"""`gatekeeper accept`, with a gate that keeps running."""

import random
import shlex

import pytest

from gatekeeper.cli.main import main
from gatekeeper.contract.loader import load_contract
from gatekeeper.errors import UnusableInput
from gatekeeper.quarantine.actions.acceptable import drift_incident_id, refuse_change_of_unit
from gatekeeper.quarantine.episode_names import joined
from gatekeeper.state.episodes import GroupState
from gatekeeper.state.topic import StateTopic
from tests.released import archive
from tests.support.compacted import Compacted
from tests.support.judging import record
from tests.support.on_call import ask, failing, judge, redrive, say
from tests.support.stream import LEVEL_RULES, offsets, readings

DRIFTING = """
window: {size: 40, max_wait: 100ms}
fields:
  id: {type: long}
  level: {type: double, unit: rupees, drift: {mode: fixed}}
"""
RISE = 2.9


def prices(windows, factor=1.0):
    return [factor * (100 + number * 7 % 40) for number in range(40 * windows)]


def learn(stream, history_csv):
    history = stream.folder / "history.csv"
    history.write_text(history_csv)
    with pytest.raises(SystemExit, match="0"):
        main(["learn", str(history), "--update", "-o", str(stream.contract)])


class Shop:
    """Sends prices to a running gate, and says how many of them it quarantined."""

    def __init__(self, stream):
        self.stream, self.sent = stream.create(DRIFTING), 0
        self.gate = stream.start()

    def send(self, levels, **options):
        before = self.gate.wait_ready().metric("records_total", verdict="quarantined")
        self.sent += len(self.stream.send(readings(levels, self.sent), **options))
        self.stream.await_verdicts(self.gate, self.sent)
        return self.gate.metric("records_total", verdict="quarantined") - before

    @property
    def incident(self):
        return [line for line in self.gate.logs("incident_opened") if line["action"] == "quarantine"][-1]["incident"]


def test_a_running_gate_adopts_a_price_rise_and_goes_back_on_undo(stream):
    shop = Shop(stream)
    assert shop.send(prices(3) + prices(3, RISE)) == 120
    assert failing(redrive(stream, exit_code=1)) == {"drift": 120}

    done = ask(stream, "accept", shop.incident, "--note", "new tariff")

    assert (done["pending"], done["release"]["released"]) == ([], 120)
    shop.gate.wait_for(lambda: shop.gate.metric("open_incidents") == 0)
    assert shop.gate.logs("change_accepted")[0]["note"] == "new tariff"
    assert shop.send(prices(3, RISE)) == 0
    assert sorted(offsets(stream.validated())) == list(range(360))
    assert "was accepted before" in say(stream, "accept", shop.incident)

    assert "old baseline again" in say(stream, "accept", shop.incident, "--undo")

    assert shop.send(prices(2, RISE)) == 80
    assert shop.send(prices(1)) == 0
    assert "is not open" in say(stream, "accept", shop.incident, exit_code=2)


def test_a_planned_event_passes_and_then_the_old_baseline_is_back(stream):
    """No gate runs during the event, so the one that follows has to go by when each record was sent."""
    stream.create(DRIFTING)
    stream.send(readings(prices(3)))
    judge(stream)

    done = ask(stream, "accept", "--field", "level", "--for", "1s")

    until_ms = done["until_ms"]
    assert done["pending"] == [0]
    stream.send(readings(prices(3, RISE)), timestamp=until_ms - 1)
    stream.send(readings(prices(2, RISE) + prices(1)), timestamp=until_ms)
    judge(stream)

    assert offsets(stream.quarantined()) == list(range(240, 320))


def test_a_change_of_unit_takes_force_and_an_earlier_opening_stays_held(stream):
    shop = Shop(stream)
    assert shop.send(prices(3) + prices(1, 100) + prices(3) + prices(2, 100)) == 120

    refusal = say(stream, "accept", shop.incident, exit_code=2)
    done = ask(stream, "accept", shop.incident, "--force")

    assert "is a change of unit: level looks like paise (×100)" in refusal
    assert f"gatekeeper quarantine repair {stream.contract} {done['episodes'][0]} " in refusal
    assert done["release"]["redriven"]["offsets"] == [{"partition": 0, "first": 280, "last": 359}]
    assert failing(redrive(stream, exit_code=1)) == {"drift": 40}
    [earlier] = done["passed_over"]
    assert "is a change of unit" in say(stream, "accept", earlier["episode"], exit_code=2)


def episode_names(stream, *flags):
    held = ask(stream, "quarantine list", "--limit", 0, *flags)["records"]
    return [*dict.fromkeys(each["episode"] for each in held)]


def gate_state(stream):
    """The last value of each of the group's keys, but for its decisions."""
    return {each.key(): each.value() for each in stream.state() if b"/decision/" not in each.key()}


def test_a_closed_episode_is_accepted_by_any_partitions_name_and_changes_no_baseline(stream):
    stream.create(DRIFTING, partitions=2)
    for levels in (prices(3), prices(1, RISE), prices(3), prices(2, RISE), prices(2)):
        for partition in (0, 1):
            stream.send(readings(levels), partition=partition)
    judge(stream)
    [_, later], [_, later_elsewhere] = (episode_names(stream, "--partition", each) for each in (0, 1))
    incident, before = later.partition(".")[0], gate_state(stream)

    refusal = say(stream, "accept", incident, exit_code=2)
    printed = say(stream, "accept", later_elsewhere)

    assert f"is not open\n  hint: records wait under {later}" in refusal
    assert printed.startswith(f"Accepted {later_elsewhere}. It has closed, so what is normal for level stays as it is.")
    assert "Released 160 of 160 records" in printed
    assert failing(redrive(stream, exit_code=1)) == {"drift": 80}
    assert {key: value for key, value in gate_state(stream).items() if b"/ledger/" not in key} == before
    assert "was accepted before" in say(stream, "accept", later)
    assert "there is nothing to undo" in say(stream, "accept", later, "--undo", exit_code=2)
    assert f"those of {incident} are {later}" in say(stream, "accept", f"{incident}.000000", exit_code=2)
    assert "is not an incident's id" in say(stream, "accept", f"{incident}.0", exit_code=2)


def test_an_id_that_has_only_a_warning_open_says_which_episode_has_the_records(stream):
    shop = Shop(stream)
    assert shop.send(prices(3) + prices(2, RISE) + prices(3) + prices(1, 1.3)) == 80
    [name] = episode_names(stream)

    printed = say(stream, "accept", shop.incident, exit_code=1)

    assert f"Not released: 80 records of {name}, which has stopped holding." in printed
    _, _, _, suggested, *_ = shlex.split(printed.split("`")[1])
    assert "was not of" in say(stream, "accept", suggested, "--undo", exit_code=2)
    assert ask(stream, "accept", suggested)["release"]["released"] == 80


@pytest.mark.parametrize(("field", "cause"), [("temp", "Fahrenheit"), ("price", "its usual values ×100")])
def test_a_change_of_unit_that_the_release_stored_only_in_words_takes_force_too(field, cause):
    contract = load_contract(archive.GOLDEN / "files" / archive.CONTRACT)
    topic = StateTopic(Compacted(archive.live_state()), archive.STATE, archive.GROUP)
    gates = GroupState.of({1: topic.checkpoint(1, topic.read([1])[1])}, {1: ()})

    [episode] = joined(gates.episodes[1, drift_incident_id(contract, field)])

    with pytest.raises(UnusableInput, match=f"is a change of unit: {field} looks like {cause}"):
        refuse_change_of_unit(contract, archive.GROUP, gates, episode, episode.parts)


def test_a_new_code_with_a_multiplication_sign_is_no_change_of_unit(stream):
    stream.create("window: {size: 40}\nfields:\n  size: {type: string}")
    learn(stream, "size\n" + "small\nlarge\n" * 2000)
    sizes = ["small", "large"] * 60 + ["small", "2×4"] * 20
    stream.send([{"size": size} for size in sizes], record("Plank", size="string"))
    judge(stream)
    assert "size may have renamed 'large' to '2×4'" in say(stream, "quarantine summary", exit_code=1)

    assert offsets(stream.quarantined()) == list(range(121, 160, 2))
    assert ask(stream, "accept", "--field", "size")["release"]["released"] == 20


def test_a_stated_rule_is_changed_in_the_contract_and_mistakes_are_explained(stream):
    stream.create(LEVEL_RULES + "window: {size: 40}")
    stream.send(readings([150] * 40))
    judge(stream)
    [incident] = ask(stream, "quarantine summary", exit_code=1)["incidents"]
    line = stream.contract.read_text().splitlines().index("  level: {type: double, min: 0, max: 100}") + 1
    mistakes = {
        (incident["id"], "--force"): f"change `min` or `max` of level at {stream.contract}:{line}.",
        ("00000000",): f"its open incidents are {incident['id']}",
        (): "nothing to accept is named",
        ("--field", "levl"): "did you mean level?",
        ("--field", "level", "--for", "4d"): "level has no drift checks",
        ("--field", "level", "--for", "soon"): "is not a duration",
        ("--field", "level", "--for", "0s"): "--for 0s is not between 1s and 366d",
        ("--field", "level", "--for", "4d", "--undo"): "do not go together",
    }

    for flags, expected in mistakes.items():
        assert expected in say(stream, "accept", *flags, exit_code=2)


PAIR = record("Pair", level="double", count="long")
BOTH_DRIFT = """
window: {size: 40}
fields:
  level: {type: double, drift: {mode: fixed}}
  count: {type: long, drift: {mode: fixed}}
"""


def send_pairs(stream, windows, level=1.0, count=1.0):
    stream.send([{"level": level * price, "count": round(count * price)} for price in prices(windows)], PAIR)
    judge(stream)


def rise_unheeded(stream, held, validated):
    """The gate holds a rise of `level` for some windows, and then takes it as normal, as its rule has changed."""
    stream.create(BOTH_DRIFT)
    send_pairs(stream, 6)
    if held:
        send_pairs(stream, held, RISE)
    stream.rewrite(BOTH_DRIFT.replace("mode: fixed", "mode: fixed, trailing: 3d", 1))
    send_pairs(stream, validated, RISE)
    assert offsets(stream.quarantined()) == list(range(240, 240 + 40 * held))


@pytest.mark.parametrize(("held", "validated"), [(1, 1), (2, 4), (0, 2)])
def test_a_drift_that_the_gate_had_moved_on_from_holds_no_record_of_a_later_incident(stream, held, validated):
    rise_unheeded(stream, held, validated)
    send_pairs(stream, 2, RISE, count=RISE)
    later = ("--offsets", f"{240 + 40 * (held + validated)}..")

    assert [each["field"] for each in redrive(stream, *later, exit_code=1)["failing"]] == ["count"]
    assert redrive(stream, *later, "--fix", f"count = round(count / {RISE})")["released"] == 80
    assert ask(stream, "accept", "--field", "count", "--force")["release"]["released"] == 80
    assert redrive(stream, exit_code=min(held, 1))["remaining"] == 40 * held


def test_under_a_learned_profile_an_accepted_drift_holds_no_record_of_the_next_incident(stream):
    chance = random.Random(1)

    def rows(windows, level=100, count=500):
        return [{"level": chance.gauss(level, 5), "count": int(chance.gauss(count, 30))} for _ in range(40 * windows)]

    stream.create(BOTH_DRIFT.replace(", drift: {mode: fixed}", ""))
    learn(stream, "level,count\n" + "".join(f"{row['level']},{row['count']}\n" for row in rows(100)))
    stream.send(rows(6) + rows(1, 170), PAIR)
    judge(stream)
    assert ask(stream, "accept", "--field", "level", "--force")["release"]["released"] == 40
    stream.send(rows(3, 170) + rows(2, 170, 870), PAIR)
    judge(stream)

    assert [(each["field"], each["count"]) for each in redrive(stream, exit_code=1)["failing"]] == [("count", 80)]
    assert redrive(stream, "--offsets", "400..", "--fix", "count = count - 370")["released"] == 80
    assert ask(stream, "accept", "--field", "count", "--force")["release"]["released"] == 80


def test_the_level_that_the_gate_moved_on_to_is_what_a_fix_of_the_next_window_must_meet(stream):
    rise_unheeded(stream, 1, 1)
    send_pairs(stream, 2, RISE * 100)

    for wrong in ("level / 10", f"level / {RISE * 100}"):
        assert failing(redrive(stream, "--offsets", "320..", "--fix", f"level = {wrong}", exit_code=1)) == {"drift": 80}
    assert redrive(stream, "--offsets", "320..", "--fix", "level = level / 100")["released"] == 80


def test_what_is_suggested_for_a_drift_releases_its_records_while_it_is_open_and_after(stream):
    def suggested():
        [incident] = ask(stream, "quarantine summary", exit_code=1)["incidents"]
        return [shlex.split(line)[:-2] for line in incident["next"][1:]]

    def planned(words):
        return ask(stream, " ".join(words[1:3]), *words[4:])

    stream.create(BOTH_DRIFT)
    send_pairs(stream, 3)
    send_pairs(stream, 2, count=100.01)
    [repair] = suggested()
    assert planned(repair)["fixed"]["count"] == 80
    assert "is a change of unit" in say(stream, "accept", repair[4], exit_code=2)
    assert "gatekeeper accept" in say(stream, "quarantine redrive", exit_code=1)

    send_pairs(stream, 2)

    assert [planned(words)["released"] for words in suggested()] == [80]
    refusal = say(stream, "quarantine redrive", exit_code=1)
    assert ("gatekeeper accept" in refusal, "--force" in refusal) == (False, True)

    send_pairs(stream, 1, count=100)

    assert "gatekeeper accept" not in say(stream, "quarantine redrive", "--offsets", "..199", exit_code=1)


def test_records_that_a_fix_would_spoil_are_not_offered_a_release_by_force(stream):
    stream.create(DRIFTING)
    stream.send(readings(prices(3) + prices(2, 100) + prices(2)))
    judge(stream)

    right = say(stream, "quarantine redrive", "--offsets", "120..", "--fix", "level = level / 100")
    wrong = say(stream, "quarantine redrive", "--offsets", "120..", "--fix", "level = level / 10000", exit_code=1)

    assert right.count("0/120  level 10000 → 100\n") == 1
    assert "None of them broke a record rule" in right
    assert "the fix is wrong or some did not need it" in wrong
    assert "--force" not in wrong
