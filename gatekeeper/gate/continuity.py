"""What a contract keeps from one gate to the next, when a process replaces its gate."""

import threading
from dataclasses import dataclass, field

from gatekeeper.contract.model import Contract
from gatekeeper.gate.incident_log import BatchReporter
from gatekeeper.gate.progress import Waiting
from gatekeeper.gate.restore import Origins
from gatekeeper.monitoring.metrics import ContractMetrics


@dataclass
class Continuity:
    """Nothing here bears on a verdict. That comes from the broker, as it does after a restart."""

    contract: Contract
    """The one in force, which its file may no longer hold."""
    metrics: ContractMetrics
    journal: BatchReporter
    waiting: Waiting
    transactional_id: str
    """The same for each gate, so that a successor settles what its predecessor left open, and fences it."""
    origins: Origins = field(default_factory=Origins)
    reload_asked: threading.Event = field(default_factory=threading.Event)
