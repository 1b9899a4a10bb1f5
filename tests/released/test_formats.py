"""What the release stored opens whole and is written again as it was, whatever becomes of classes and messages."""

import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from confluent_kafka import Message

import gatekeeper
from gatekeeper.contract.catalog import Catalog
from gatekeeper.contract.loader import load_contract
from gatekeeper.contract.profile import profile_text, read_profile
from gatekeeper.findings.reasons import Reason
from gatekeeper.judge.digests import digest
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.state import Cause
from gatekeeper.quarantine.entries import read_entries
from gatekeeper.state.claim_pages import claims_from
from gatekeeper.state.ledger import Ledger, ledger_output
from gatekeeper.state.topic import StateTopic
from tests.released import archive, meters
from tests.released.archive import CONTRACT, GOLDEN, GROUP, PARTITIONS, QUARANTINE, STATE
from tests.released.digests import digests_of
from tests.support.compacted import Compacted

FILES = GOLDEN / "files"
PROFILE = FILES / "meters.profile.json"


@pytest.fixture(scope="module")
def contract():
    return load_contract(FILES / CONTRACT)


def opened(records):
    topic = StateTopic(Compacted(records), STATE, GROUP)
    return topic, {each: topic.checkpoint(each, own) for each, own in topic.read(range(PARTITIONS)).items()}


def rewritten(records, topics):
    """All of a state topic, read and written again."""
    topic, checkpoints = opened(records)
    outputs = [output for each, found in checkpoints.items() for output in topic.writer.outputs(each, None, found, ())]
    outputs += map(topic.output_for, topic.commands())
    ledger = Ledger.load(Compacted(records), topics)
    for entry in ledger.entries:
        places = [(p, o) for p in range(PARTITIONS) for o in range(500) if ledger.entry(p, o) is entry]
        outputs.append(ledger_output(topics, entry, 0, places))
    return comparable({output.key.decode(): output.value for output in outputs})


def comparable(records):
    """How wide a page's numbers are depends on the pages that were written with it."""
    return {key: claims_from({key: value[1:]}).rows() if "/claims/" in key else value for key, value in records.items()}


@pytest.mark.slow
def test_every_digest_is_the_one_that_the_release_made(tmp_path):
    for case, released in archive.read("digests"):
        assert digests_of(case, tmp_path) == released, case


def test_a_digest_takes_nothing_whose_spelling_may_change():
    for unstable in (Reason.DRIFT, Cause(Reason.DRIFT, "x"), {"a": 1}, [Path("x")]):
        with pytest.raises(TypeError):
            digest(unstable)


def test_the_state_topic_is_written_again_byte_for_byte(contract):
    assert rewritten(archive.live_state(), contract.topics) == comparable(archive.live_state())


def test_every_kind_of_state_is_there_and_still_belongs_to_its_rule(contract):
    judge, (_, checkpoints) = Judge(contract), opened(archive.live_state())
    incidents = [one for found in checkpoints.values() for one in found.state.incidents]

    assert {one.cause.reason for one in incidents} == {"drift", "fail_share", "null_share", "stuck", "missing_field"}
    assert [one.cause.field for one in incidents if one.scope.key_digest == digest(b"broken")] == ["level"]
    assert checkpoints[meters.HALTED].halt.violation.field == "mode"
    assert len(checkpoints[meters.EXCUSED].state.baselines.excused) == 1
    assert {"temp", "price", "flow", "toll"} <= {*checkpoints[meters.ACCEPTED].state.accepted}
    for found in checkpoints.values():
        memory = found.state.baselines.drift
        assert judge.drift.recall(memory) is memory
        assert (bool(memory.learned), bool(memory.fixed), len(found.state.claims)) == (True, True, 2)
        assert found.contract_digest == contract.snapshot.digest


def test_the_profile_and_the_manifest_are_written_again_byte_for_byte():
    published = Catalog(FILES / "catalog").find("meters", "1")

    assert profile_text(read_profile(PROFILE)) == PROFILE.read_text()
    assert published.manifest.model_dump_json(indent=2) + "\n" == (published.folder / "published.json").read_text()
    assert published.load().profile == read_profile(PROFILE)


def test_every_quarantined_record_is_understood_even_with_a_header_from_a_later_release(contract):
    class Quarantine:
        def read(self, topic, spans):
            yield [
                Message(topic, each.partition, offset, each.key, each.value, [*each.headers, ("gatekeeper.new", b"1")])
                for offset, each in enumerate(archive.records_of(QUARANTINE))
            ]

    [entries] = read_entries(Quarantine(), contract.topics, spans={})

    for entry, record in zip(entries, archive.records_of(QUARANTINE), strict=True):
        found = {
            "source": f"{archive.SOURCE}/{entry.source_partition}/{entry.source_offset}",
            **{name: getattr(entry, name) for name in ("reason", "field", "rule", "contract", "incident", "detail")},
            "timestamp": entry.timestamp_ms,
        }
        assert {f"gatekeeper.{name}": str(text).encode() for name, text in found.items() if text} == dict(
            record.headers
        )


NAMED_BY_DATA = {"fields", "rules", "learned", "fixed", "excused", "raised", "granted", "limits", "chances"}
NAMED_BY_DATA |= {"counts", "incident_times_ms", "steps", "files", "deprecated"}


def with_new_keys(value, maps=0, deep_maps=()):
    """An unknown key in every object, but for those whose keys are data, such as the names of fields."""
    if isinstance(value, list):
        return [with_new_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    if maps:
        return {key: with_new_keys(item, maps - 1) for key, item in value.items()}
    inner = {key: with_new_keys(item, 2 if key in deep_maps else key in NAMED_BY_DATA) for key, item in value.items()}
    return {**inner, "from_a_later_release": {"x": [1]}}


def test_keys_and_records_and_orders_of_a_later_release_are_skipped(contract):
    later = {
        key: value if "/claims/" in key else json.dumps(with_new_keys(json.loads(value))).encode()
        for key, value in archive.live_state().items()
    }
    later |= {f"{GROUP}/{key}": b"\x09?" for key in ("0/new", "0/claims/a/b/c", "new/0", "order/pause/0/")}

    assert rewritten(later, contract.topics) == comparable(archive.live_state())


def test_keys_of_a_later_release_in_a_profile_or_a_manifest_are_skipped(tmp_path):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    for file in (tmp_path / PROFILE.name, tmp_path / "catalog/meters/1.0.0/published.json"):
        file.write_text(json.dumps(with_new_keys(json.loads(file.read_text()), deep_maps=("baselines", "trailing"))))

    assert read_profile(tmp_path / PROFILE.name) == read_profile(PROFILE)
    assert (
        Catalog(tmp_path / "catalog").find("meters", "1").manifest
        == Catalog(FILES / "catalog").find("meters", "1").manifest
    )


GROWING = {
    *("Limit", "Scale", "Grid", "Training", "Line", "Exclusion", "FieldProfile", "Baseline", "Slice", "Trailing"),
    *("Profile", "Thresholds", "Drift", "Field", "UniqueRule", "ColumnSpec"),
    *("Cause", "Scope", "Incident", "DriftMemory", "Baselines", "State", "Finding", "Halt"),
    *("Acceptance", "Checkpoint", "Traffic", "OperatorCommand", "LedgerEntry"),
}


@pytest.mark.slow
def test_new_attributes_and_new_words_change_no_digest_and_no_stored_byte(tmp_path):
    """It runs the tests above on a copy of the package that has been edited as a later release might be."""
    package = tmp_path / "gatekeeper"
    shutil.copytree(Path(gatekeeper.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    found = set()
    for file in package.rglob("*.py"):
        tree = ast.parse(file.read_text())
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and node.name in GROWING:
                node.body += ast.parse("added_later: int = 7").body
                found.add(node.name)
                file.write_text(ast.unparse(tree))
    assert found == GROWING
    with (package / "findings/record_kinds.py").open("a") as file:
        file.write(REWORDING)
    (tmp_path / "tests").symlink_to(Path(__file__).parents[1])

    done = subprocess.run(
        [sys.executable, "-c", IN_THE_COPY], cwd=tmp_path, env={"PYTHONPATH": "."}, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr


REWORDING = """
from gatekeeper.findings.templates import Template
for kind in (*ReadingKind, *RuleKind):
    kind.template = Template("in other words, ", *kind.template.clauses)
"""
IN_THE_COPY = """
import tempfile
from tests.released.test_formats import *
assert Cause(Reason.DRIFT, "x").added_later == 7
for case, released in archive.read("digests")[:30]:
    with tempfile.TemporaryDirectory() as folder:
        assert digests_of(case, folder) == released
test_the_state_topic_is_written_again_byte_for_byte(load_contract(FILES / CONTRACT))
test_the_profile_and_the_manifest_are_written_again_byte_for_byte()
"""
