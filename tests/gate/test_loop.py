"""What the loop promises, whatever carries its records. Each test runs in memory and on a real broker."""

import pytest

from tests.support.four_windows import PASSED, ROWS, RULES, STOPPED, assert_undisturbed
from tests.support.stream import LEVEL_RULES, READING, offsets, readings, reasons

WINDOWED = LEVEL_RULES + "window: {size: 10, max_wait: 50ms}"
PATIENT = LEVEL_RULES + "window: {size: 10, max_wait: 10m}"
UNIQUE = "fields: {id: {type: long, unique: true}}"
HALTING = "fields: {level: {type: double, max: 100, on_fail: halt}}\nwindow: {max_wait: 50ms}"
OTHER_SCHEMA = READING | {"doc": "another id"}
BAD, FINE = 500, 5


def in_partition(messages, number):
    return offsets([message for message in messages if message.partition() == number])


def fail_lookups_of(guarded, schema, status):
    wanted = f"/schemas/ids/{guarded.schema_id(schema)}"
    guarded.registry.fail(status, only=lambda _, target: target.partition("?")[0] == wanted)


def test_each_record_gets_one_verdict_in_its_partitions_order_and_keeps_its_bytes(guarded):
    guarded.create(RULES, partitions=3)
    for partition in range(3):
        guarded.send(ROWS, partition=partition)

    gate = guarded.run()

    validated, quarantined, values = guarded.validated(), guarded.quarantined(), guarded.encode(ROWS)
    for partition in range(3):
        assert (in_partition(validated, partition), in_partition(quarantined, partition)) == (PASSED, STOPPED)
    assert [message.value() for message in validated] == [values[offset] for offset in PASSED] * 3
    (totals,) = gate.logs("stopped")
    assert (totals["validated"], totals["quarantined"]) == (3 * len(PASSED), 3 * len(STOPPED))
    assert totals["reasons"] == {"fail_share level": 30, "out_of_range level": 27, "duplicate id": 15}
    assert gate.metric("records_total", verdict="quarantined") == 3 * len(STOPPED)


@pytest.mark.parametrize("takes_effect", [False, True], ids=["aborted", "committed but reported as failed"])
def test_a_failed_commit_repeats_nothing_and_loses_nothing(guarded, takes_effect):
    guarded.create(RULES).send(ROWS[:10])
    gate = guarded.start()
    guarded.until(lambda: gate.verdicts == 10)

    guarded.fail_next_commit(takes_effect=takes_effect)
    guarded.send(ROWS[10:25])
    guarded.until(lambda: gate.logs("batch_aborted"))
    assert gate.verdicts == 10
    guarded.send(ROWS[25:])

    guarded.until(lambda: len(gate.logs("partitions_restored")) == 2 and gate.verdicts == (30 if takes_effect else 40))
    assert_undisturbed(guarded)


def test_a_stop_leaves_records_without_a_verdict_for_the_next_run(guarded):
    guarded.create(RULES).send(ROWS[:25])
    gate = guarded.start()
    guarded.until(lambda: gate.verdicts == 20)

    guarded.stop(gate)

    assert guarded.committed(guarded.group) == 20
    guarded.send(ROWS[25:])
    guarded.run()
    assert_undisturbed(guarded)


def test_a_restart_in_mid_incident_and_mid_window_lets_nothing_through(guarded):
    guarded.create(WINDOWED).send(readings([FINE] * 10 + [BAD] * 10 + [BAD, BAD, BAD, FINE, FINE]))
    guarded.run()
    # The window that these complete has 3 bad in 10: too few to open an incident, enough to keep one open.
    guarded.send(readings([FINE] * 15))

    guarded.run()

    assert offsets(guarded.quarantined()) == list(range(10, 30))
    assert offsets(guarded.validated()) == [*range(10), *range(30, 40)]


def test_a_restart_forgets_no_key(guarded):
    guarded.create(UNIQUE).send(readings([FINE] * 300))
    guarded.run()
    guarded.send(readings([FINE] * 200, first_id=200))

    guarded.run()

    quarantined = guarded.quarantined()
    assert (offsets(quarantined), set(reasons(quarantined))) == (list(range(300, 400)), {"duplicate"})


def test_pending_records_an_open_incident_and_keys_follow_a_partition_to_another_gate_and_back(guarded):
    guarded.create(RULES, partitions=2)
    first = guarded.start()
    for partition in (0, 1):
        guarded.send(ROWS[:25], partition=partition)
    guarded.until(lambda: first.verdicts == 40)

    second = guarded.start()
    guarded.until(lambda: second.metric("open_incidents") == 1 and first.metric("assigned_partitions") == 1)
    for partition in (0, 1):
        guarded.send(ROWS[25:35], partition=partition)
    guarded.until(lambda: (first.verdicts, second.verdicts) == (50, 10))
    guarded.stop(second)
    for partition in (0, 1):
        guarded.send(ROWS[35:], partition=partition)

    guarded.until(lambda: first.verdicts == 70)
    assert (offsets(guarded.validated()), offsets(guarded.quarantined())) == (PASSED * 2, STOPPED * 2)


def test_a_halt_stops_one_partition_across_a_restart_until_it_is_resumed(guarded):
    guarded.create(HALTING, partitions=2).send(readings([FINE, BAD, FINE]), partition=0)
    guarded.send(readings([FINE] * 3), partition=1)
    assert guarded.run().logs("partition_halted")[0]["offset"] == 1
    gate = guarded.start()
    guarded.until(lambda: gate.metric("halted_partitions") == 1 and gate.metric("lag_records") == 2)
    assert ([message.partition() for message in guarded.validated()], guarded.quarantined()) == ([0, 1, 1, 1], [])

    guarded.resume(gate, offset=1)

    guarded.until(lambda: gate.verdicts == 2)
    assert (offsets(guarded.validated()), offsets(guarded.quarantined())) == ([0, 2, 0, 1, 2], [1])
    assert (gate.metric("halted_partitions"), len(gate.logs("partition_resumed"))) == (0, 1)


def test_a_halt_ends_when_the_contract_changes(guarded):
    guarded.create(HALTING).send(readings([FINE, BAD, FINE]))
    gate = guarded.start()
    guarded.until(lambda: gate.logs("partition_halted"))

    guarded.rewrite(HALTING.replace("100", "1000"))

    guarded.until(lambda: gate.verdicts == 3)
    assert offsets(guarded.validated()) == [0, 1, 2]


def test_a_registry_outage_is_a_wait_and_quarantines_nothing(guarded):
    guarded.create(WINDOWED).send(readings([FINE] * 15))
    guarded.registry.fail(503)
    gate = guarded.start()

    guarded.until(lambda: gate.metric("waiting", dependency="registry") and gate.metric("registry_errors_total") >= 2)
    assert (gate.verdicts, gate.metric("assigned_partitions"), gate.unready.startswith("waiting")) == (0, 1, True)
    guarded.registry.heal()

    guarded.until(lambda: gate.verdicts == 15 and not gate.unready)
    assert (offsets(guarded.validated()), guarded.quarantined()) == (list(range(15)), [])
    assert len(gate.logs("wait_over")) == 1


def test_only_the_partition_that_reaches_a_denied_id_waits_and_it_stops_at_a_windows_end(guarded):
    guarded.create(PATIENT, partitions=2).send(readings([FINE] * 25), partition=0)
    guarded.send(readings([FINE] * 5), OTHER_SCHEMA, partition=0)
    fail_lookups_of(guarded, OTHER_SCHEMA, 403)
    gate = guarded.start()
    guarded.until(lambda: gate.logs("waiting"))

    guarded.send(readings([FINE] * 10), partition=1)

    guarded.until(lambda: gate.verdicts == 30 and gate.metric("lag_records", partition=0) == 10)
    assert [in_partition(guarded.validated(), each) for each in (0, 1)] == [list(range(20)), list(range(10))]
    assert "it holds up partition 0" in gate.unready
    assert gate.metric("waiting", dependency="registry") == 1
    guarded.registry.heal()
    guarded.until(lambda: gate.verdicts == 40)
    assert (in_partition(guarded.validated(), 0), guarded.quarantined()) == (list(range(30)), [])


def test_a_failing_id_in_one_partitions_last_window_does_not_keep_the_others_from_being_restored(guarded):
    guarded.create(WINDOWED, partitions=2).send(readings([FINE]), OTHER_SCHEMA, partition=0)
    guarded.run()
    for partition in (0, 1):
        guarded.send(readings([FINE]), partition=partition)
    fail_lookups_of(guarded, OTHER_SCHEMA, 500)

    gate = guarded.start()

    guarded.until(lambda: gate.logs("waiting") and gate.verdicts)
    assert [in_partition(guarded.validated(), each) for each in (0, 1)] == [[0], [0]]
    guarded.registry.heal()
    guarded.skip(3)
    guarded.until(lambda: gate.verdicts == 2)
    assert in_partition(guarded.validated(), 0) == [0, 1]


def test_a_shadow_counts_in_a_group_of_its_own_and_writes_nothing(guarded):
    guarded.create(HALTING).send(readings([1, 500, 2, 600]))

    gate = guarded.run(shadow=True)

    assert (gate.verdicts, gate.metric("records_total", verdict="quarantined")) == (4, 2)
    assert guarded.topics() == {guarded.topic}
    assert {method for method, _ in guarded.registry.requests} == {"GET"}
    assert (guarded.committed(f"{guarded.group}.shadow"), guarded.committed(guarded.group)) == (4, None)


def test_a_part_of_a_window_gets_its_verdicts_after_max_wait_and_not_before(guarded):
    guarded.create(PATIENT).send(readings([FINE] * 13))
    gate = guarded.start()
    guarded.until(lambda: gate.verdicts == 10)

    guarded.skip(8 * 60)
    guarded.turn(2)
    assert gate.verdicts == 10
    guarded.skip(2 * 60)
    guarded.turn(2)

    assert gate.verdicts == 13


def test_an_incident_that_stops_no_record_for_an_hour_is_stale_until_it_stops_another(guarded):
    guarded.create(WINDOWED).send(readings([BAD] * 10))
    gate = guarded.start()
    guarded.until(lambda: gate.metric("open_incidents") == 1)

    guarded.skip(3601)
    guarded.turn()
    assert gate.metric("open_incidents") == 0
    guarded.send(readings([BAD]))

    guarded.until(lambda: gate.verdicts == 11)
    assert (gate.metric("open_incidents"), len(gate.logs("incident_opened"))) == (1, 1)
    assert [line["quarantined"] for line in gate.logs("progress")] == [11]


def test_a_transactional_source_is_read_committed_and_to_its_very_end(guarded):
    guarded.create(LEVEL_RULES)
    for value, commit in zip(guarded.encode(readings([1, 2, 3, 4])), [True, False, True, False], strict=True):
        guarded.append_in_transaction(value, commit=commit)

    guarded.run()

    assert (offsets(guarded.validated()), guarded.committed(guarded.group)) == ([0, 4], 8)


def test_after_its_offsets_expire_a_group_goes_on_from_its_state(guarded):
    guarded.create(UNIQUE).send(readings([FINE] * 3))
    guarded.run()
    guarded.delete_group()
    guarded.send(readings([FINE] * 2, first_id=2))

    gate = guarded.run()

    assert (offsets(guarded.validated()), offsets(guarded.quarantined())) == ([0, 1, 2, 4], [3])
    assert gate.logs("offsets_expired")[0]["goes_on_from"] == 3


def test_a_reset_of_the_offsets_is_obeyed_with_fresh_state(guarded):
    guarded.create(UNIQUE).send(readings([FINE] * 200))
    guarded.run()
    guarded.move_group(190)
    gate = guarded.run()
    guarded.send(readings([FINE]))

    guarded.run()

    assert offsets(guarded.validated()) == [*range(200), *range(190, 201)]
    assert len(gate.logs("offsets_reset")) == 1


def test_offsets_lost_to_retention_are_counted_and_logged(guarded):
    guarded.create(WINDOWED).send(readings([FINE] * 5))
    guarded.run()
    guarded.send(readings([FINE] * 15))
    guarded.delete_records_before(12)

    gate = guarded.run()

    assert gate.metric("lost_offsets_total") == 7
    assert [(line["first_offset"], line["goes_on_from"]) for line in gate.logs("source_records_lost")] == [(5, 12)]
    assert offsets(guarded.validated()) == [*range(5), *range(12, 20)]


def test_start_latest_skips_the_backlog_on_the_first_run_only(guarded):
    guarded.create(LEVEL_RULES).send(readings([1, 2]))
    guarded.run(start="latest")
    guarded.send(readings([3]))

    guarded.run(start="latest")

    assert offsets(guarded.validated()) == [2]


def test_a_changed_rule_ends_its_incident_and_keeps_the_keys(guarded):
    rules = "fields: {id: {type: long, unique: true}, level: {type: double, max: %d}}\nwindow: {size: 10}"
    guarded.create(rules % 100)
    guarded.send(readings([FINE] * 10 + [BAD] * 10))
    guarded.run()
    guarded.rewrite(rules % 1000)
    guarded.send(readings([BAD, BAD], first_id=9))

    gate = guarded.run()

    assert (offsets(guarded.quarantined())[-1], offsets(guarded.validated())[-1]) == (20, 21)
    assert len(gate.logs("incident_closed")) == 1


def test_a_broken_contract_file_keeps_the_old_one_in_force_until_it_is_mended(guarded):
    guarded.create(WINDOWED)
    gate = guarded.start()

    guarded.rewrite("fields: {level: {type: double, mxa: 1}}")
    guarded.until(lambda: gate.metric("contract_reload_failed") == 1)
    guarded.send(readings([50, BAD]))
    guarded.until(lambda: gate.verdicts == 2)
    guarded.rewrite(WINDOWED.replace("100", "10"))
    guarded.until(lambda: gate.logs("contract_reloaded"))
    guarded.send(readings([50]))
    guarded.until(lambda: gate.verdicts == 3)

    assert (offsets(guarded.validated()), offsets(guarded.quarantined())) == ([0], [1, 2])
    assert "did you mean max?" in gate.logs("contract_reload_failed")[0]["error"]
    assert gate.metric("contract_reload_failed") == 0
