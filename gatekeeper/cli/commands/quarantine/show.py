"""`gatekeeper quarantine show`."""

from gatekeeper.cli.options.records import LimitOption, SensitiveOption, WaitingOption, selected_records
from gatekeeper.cli.options.selection import Filters
from gatekeeper.cli.options.shared import ContractArgument, Format, FormatOption, GateFlags
from gatekeeper.cli.output.records import print_records


def show(
    contract_file: ContractArgument,
    *,
    filters: Filters,
    waiting: WaitingOption = False,
    limit: LimitOption = 3,
    sensitive: SensitiveOption = False,
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show quarantined records whole, beside all their violations."""
    from gatekeeper.quarantine.inspect.viewing import show_lines

    with selected_records(contract_file, gate, filters, waiting, sensitive) as (chunks, viewer):
        print_records(chunks, viewer, limit, output, show_lines, gap="\n")
