"""A contract's rules, made ready to judge by."""

from dataclasses import replace

import polars as pl

from gatekeeper.contract.model import Contract
from gatekeeper.judge.drift.rules import DriftChecks
from gatekeeper.judge.incidents.rulebook import RuleBook
from gatekeeper.judge.layout import PartitionRows
from gatekeeper.judge.records.rules import RecordRules
from gatekeeper.judge.records.uniqueness import DUPLICATE, clock_ms
from gatekeeper.judge.state import State
from gatekeeper.judge.tracing.memory import PartitionTraces
from gatekeeper.judge.tracing.outlook import Tracing
from gatekeeper.judge.tracing.sieve.batch import FIRST_LOOK_AHEAD
from gatekeeper.judge.windows.measure import hashes
from gatekeeper.judge.windows.rules import window_rules


class PreparedRules:
    """A contract's rules of every kind, prepared once."""

    def __init__(self, contract: Contract, *, records_only: bool) -> None:
        self.contract = replace(contract, unique_rules=()) if records_only else contract
        self.record_rules = RecordRules(self.contract)
        windowed = replace(contract, fields=()) if records_only else contract
        self.window_rules = list(window_rules(windowed))
        self.drift = DriftChecks(windowed)
        self.rule_book = RuleBook(self.window_rules, self.drift)
        measured = [one.field.column for one in (*self.window_rules, *self.drift.checks.values())]
        self.added_columns = [clock_ms(self.contract), pl.lit(False).alias(DUPLICATE), *hashes(measured)]
        """What a record gets once, and keeps for as long as it is in a tail."""
        self.tracing = Tracing(windowed)
        self.look_ahead = FIRST_LOOK_AHEAD if self.tracing.watches else 0
        """How many later records every window needs, unless there is haste."""

    def traces(self, share: PartitionRows, state: State) -> PartitionTraces:
        return PartitionTraces(self.tracing, share.sieve, share.end, state.tracing)
