"""What one run of a contender is asked to do. It needs only the standard library, so that the peers can read it."""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

SOURCE_HEADER = "gatekeeper.source"


@dataclass(frozen=True)
class Job:
    bootstrap: str
    registry_url: str
    group: str
    source: str
    validated: str
    quarantine: str
    shape: str
    fields: dict[str, dict[str, Any]]
    """The contract's rules, by path."""
    records: int | None
    """How many the source holds, or None where more are on their way."""
    max_wait_ms: int

    def save(self, folder: Path) -> Path:
        path = folder / f"{self.group}.json"
        path.write_text(json.dumps(asdict(self)))
        return path

    @classmethod
    def given(cls) -> Self:
        """The one that this process's first argument names."""
        return cls(**json.loads(Path(sys.argv[1]).read_text()))
