"""`gatekeeper cutover`."""

import json
import time
from typing import Annotated

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.shared import ContractArgument, Format, FormatOption, GateFlags
from gatekeeper.errors import UnusableInput
from gatekeeper.wording import printable


def cutover(
    contract_file: ContractArgument,
    *,
    consumer_group: Annotated[
        str, typer.Option(metavar="GROUP", help="The stopped consumer group to move.", show_default=False)
    ],
    apply: Annotated[bool, typer.Option("--apply", help="Store the offsets. Without it nothing is changed.")] = False,
    gate: GateFlags,
    output: FormatOption = Format.TEXT,
) -> None:
    """Move a stopped consumer group from the source to the same place on the validated topic."""
    from gatekeeper.audit.cutover import cut_over
    from gatekeeper.cli.output.audit import cutover_json, cutover_lines
    from gatekeeper.kafka.run_settings import topics_of

    if not consumer_group.strip() or not consumer_group.isprintable():
        raise UnusableInput(f"--consumer-group {consumer_group!r} cannot name a group", "give the consumer's group.id")
    contract, group = gate.load(contract_file)
    topics, connection = topics_of(contract), gate.connect()
    now_ms = time.time_ns() // 1_000_000
    result = cut_over(connection, topics, group, consumer_group, now_ms, apply=apply)
    if output is Format.JSON:
        typer.echo(json.dumps(cutover_json(consumer_group, topics, result)))
    else:
        typer.echo("\n".join(map(printable, cutover_lines(consumer_group, topics, result))))
    raise typer.Exit(Exit.FINDINGS if result.refusals else Exit.CLEAN)
