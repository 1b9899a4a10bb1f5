"""The formats that a contract can be exported to. `--help` lists them, so their writers are imported late."""

import json
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gatekeeper.contract.model import Contract


class ExportFormat(StrEnum):
    ODCS = "odcs"
    AVRO = "avro"
    DBT = "dbt"
    MARKDOWN = "markdown"


def exported(contract: "Contract", target: ExportFormat, folder: Path | None) -> tuple[str, Sequence[str]]:
    """The text for a file in `folder`, and what it has to leave out."""
    from gatekeeper.ci.export.avro import to_avro
    from gatekeeper.ci.export.dbt import left_out_of_dbt, to_dbt
    from gatekeeper.ci.export.markdown import to_markdown
    from gatekeeper.ci.export.odcs import to_odcs

    match target:
        case ExportFormat.ODCS:
            return to_odcs(contract, folder), ()
        case ExportFormat.AVRO:
            return json.dumps(to_avro(contract), indent=2) + "\n", ()
        case ExportFormat.DBT:
            return to_dbt(contract), left_out_of_dbt(contract)
        case ExportFormat.MARKDOWN:
            return to_markdown(contract), ()
