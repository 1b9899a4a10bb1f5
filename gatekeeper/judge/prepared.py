"""A contract's rules, made ready to judge by."""

from dataclasses import replace

from gatekeeper.contract.model import Contract
from gatekeeper.judge.drift.rules import DriftChecks
from gatekeeper.judge.layout import PartitionRows
from gatekeeper.judge.records.rules import RecordRules
from gatekeeper.judge.state import State
from gatekeeper.judge.tracing.memory import PartitionTraces
from gatekeeper.judge.tracing.outlook import Tracing
from gatekeeper.judge.tracing.sieve.batch import FIRST_LOOK_AHEAD
from gatekeeper.judge.windows.rules import window_rules


class PreparedRules:
    """A contract's rules of every kind, prepared once."""

    def __init__(self, contract: Contract, *, records_only: bool) -> None:
        self.contract = replace(contract, unique_rules=()) if records_only else contract
        self.record_rules = RecordRules(self.contract)
        windowed = replace(contract, fields=()) if records_only else contract
        self.window_rules = list(window_rules(windowed))
        self.drift = DriftChecks(windowed)
        self.tracing = Tracing(windowed)
        self.look_ahead = FIRST_LOOK_AHEAD if self.tracing.watches else 0
        """How many later records every window needs, unless there is haste."""

    def traces(self, share: PartitionRows, state: State) -> PartitionTraces:
        return PartitionTraces(self.tracing, share.sieve, share.end, state.tracing)
