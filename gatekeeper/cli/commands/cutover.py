"""`gatekeeper cutover`."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.exits import Exit
from gatekeeper.cli.options.groups import with_flag_groups
from gatekeeper.cli.options.shared import ConnectionFlags, ContractArgument, Format, FormatOption, GroupOption
from gatekeeper.errors import UnusableInput
from gatekeeper.wording import counted, printable

if TYPE_CHECKING:
    from gatekeeper.audit.cutover import Cutover
    from gatekeeper.contract.model import Topics

_REMINDER = (
    "Set isolation.level=read_committed in the consumer. Java clients do not by default,"
    " and would then read the records of aborted transactions too."
)


@with_flag_groups
def cutover(
    contract_file: ContractArgument,
    *,
    consumer_group: Annotated[
        str, typer.Option(metavar="GROUP", help="The stopped consumer group to move.", show_default=False)
    ],
    apply: Annotated[bool, typer.Option("--apply", help="Store the offsets. Without it nothing is changed.")] = False,
    reach: ConnectionFlags,
    group: GroupOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Move a stopped consumer group from the source to the same place on the validated topic."""
    from gatekeeper.audit.cutover import cut_over
    from gatekeeper.contract.loader import load_contract
    from gatekeeper.kafka.settings import group_name, topics_of

    if not consumer_group.strip() or not consumer_group.isprintable():
        raise UnusableInput(f"--consumer-group {consumer_group!r} cannot name a group", "give the consumer's group.id")
    contract = load_contract(contract_file)
    topics, connection = topics_of(contract), reach.connect()
    now_ms = time.time_ns() // 1_000_000
    result = cut_over(connection, topics, group_name(contract, group), consumer_group, now_ms, apply=apply)
    if output is Format.JSON:
        names = {"consumer_group": consumer_group, "source": topics.source, "validated": topics.validated}
        typer.echo(json.dumps({**names, **asdict(result), "reminder": _REMINDER}))
    else:
        typer.echo("\n".join(map(printable, _lines(consumer_group, topics, result))))
    raise typer.Exit(Exit.FINDINGS if result.refusals else Exit.CLEAN)


def _lines(group: str, topics: "Topics", result: "Cutover") -> Iterator[str]:
    if result.refusals:
        yield f"The group {group} was not moved."
        for hint in dict.fromkeys(refusal.hint for refusal in result.refusals):
            yield from (f"{each.code}: {each.problem}" for each in result.refusals if each.hint == hint)
            yield f"  hint: {hint}"
        return
    yield f"{'Moved' if result.applied else 'Would move'} the group {group} from {topics.source} to {topics.validated}:"
    for move in result.moves:
        source = "no offset" if move.source_offset is None else move.source_offset
        yield f"  partition {move.partition}: {source} -> {move.validated_offset}"
    if result.withheld:
        withheld = counted(result.withheld, "record")
        yield f"Quarantine holds {withheld} that it has yet to read, and will get only by a redrive."
    yield ""
    yield f"Subscribe it to {topics.validated}." if result.applied else "Nothing was changed. Add --apply to do it."
    yield _REMINDER
