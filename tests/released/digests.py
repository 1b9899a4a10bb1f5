"""Every digest that a contract's state is stored under."""

from pathlib import Path

import polars as pl

from gatekeeper.columns.columns import KEY, WRITER
from gatekeeper.contract.loader import inspect_contract
from gatekeeper.findings.reasons import Reason
from gatekeeper.judge.digests import claims_name
from gatekeeper.judge.drift.partition import PartitionDrift
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.state import Cause
from gatekeeper.judge.windows.locate import narrowest_scope


def digests_of(case, folder):
    """None for a contract that is refused."""
    for name, text in case["files"].items():
        Path(folder, name).write_text(text, encoding="utf-8")
    contract, _ = inspect_contract(Path(folder, "contract.yaml"))
    if contract is None:
        return None
    judge = Judge(contract)
    rules = [*judge.window_rules, *map(PartitionDrift(judge.drift, None).rule, judge.drift.checks)]
    rows = pl.DataFrame({KEY: [bytes.fromhex(case["key"]), b"another key"], WRITER: ["1", "1"]})
    return {
        "contract": contract.snapshot.digest,
        "rules": {f"{rule.reason} {rule.field.name}": rule.rule_digest for rule in rules},
        "baselines": {name: checks.rule_digest for name, checks in judge.drift.checks.items()},
        "claims": [claims_name(rule) for rule in contract.unique_rules],
        "incidents": [Cause(rule.reason, rule.field.name).incident_id(contract.name) for rule in rules],
        "writer": Cause(Reason(case["reason"]), contract.fields[-1].name, "7").incident_id(contract.name),
        "scope": narrowest_scope(rows, pl.Series([True, True]), pl.Series([True, False])).key_digest,
    }
