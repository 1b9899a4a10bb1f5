"""`gatekeeper quarantine list`."""

from gatekeeper.cli.options.records import LimitOption, SensitiveOption, WaitingOption, selected_records
from gatekeeper.cli.options.selection import Filters
from gatekeeper.cli.options.shared import ContractArgument, Format, FormatOption, GateFlags
from gatekeeper.cli.output.records import print_records


def list_records(
    contract_file: ContractArgument,
    *,
    filters: Filters,
    waiting: WaitingOption = False,
    limit: LimitOption = 20,
    sensitive: SensitiveOption = False,
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """List quarantined records, three lines each."""
    from gatekeeper.quarantine.inspect.viewing import list_lines

    with selected_records(contract_file, gate, filters, waiting, sensitive) as (chunks, viewer):
        print_records(chunks, viewer, limit, output, list_lines)
