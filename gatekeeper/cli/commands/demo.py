"""`gatekeeper demo` and `gatekeeper demo produce`."""

import logging
import shlex
import signal
import sys
import time
from contextlib import suppress
from enum import StrEnum
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatekeeper.cli.options.shared import ConnectionFlags
from gatekeeper.cli.process import stop_event
from gatekeeper.cli.registration import add_command
from gatekeeper.errors import UnusableInput
from gatekeeper.wording import counted

if TYPE_CHECKING:
    from gatekeeper.demo.stage import Stage

_TO_TRY = ("quarantine summary", "quarantine list", "quarantine history", "audit")

app = typer.Typer(rich_markup_mode=None, subcommand_metavar="[produce]")


class Unit(StrEnum):
    CELSIUS = "celsius"
    FAHRENHEIT = "fahrenheit"


@app.callback(invoke_without_command=True)
def demo(
    context: typer.Context,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Real hours to use: event_time, weather, temp, humidity, count.")
    ] = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Leave it running, with a console and incidents to repair and to accept.")
    ] = False,
) -> None:
    """Watch the gate at work, on an embedded broker and registry."""
    if context.invoked_subcommand:
        if data or keep:
            raise UnusableInput("--data and --keep belong to the embedded demo", "leave them out, or `produce`")
        return

    from gatekeeper.contract.loader import load_contract
    from gatekeeper.demo.hours import generated_hours, hours_from
    from gatekeeper.demo.stage import CONTRACT_FILE, PODS, open_stage
    from gatekeeper.demo.story import Story

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    hours = hours_from(data, load_contract(CONTRACT_FILE)) if data else list(generated_hours())
    history, stream = hours[: len(hours) // 2], hours[len(hours) // 2 :]
    with open_stage(history) as stage:
        origin = f"from {data}" if data else "of generated data"
        typer.echo(f"A bike-share scheme reports every hour: {len(hours):,} hours {origin}.")
        typer.echo(f"The gate has learned from the first half. {len(PODS)} pods send the rest, under this contract.\n")
        text = CONTRACT_FILE.read_text()
        typer.echo("".join(f"   {line}\n" for line in text[text.index("producer:") :].splitlines()), nl=False)
        story = Story(stage, stream, typer.echo, lambda title: typer.secho(f"\n{title}", bold=True))
        story.tell()
        if keep:
            story.leave_incidents()
        typer.echo("\nThe gate is the real one. The broker is librdkafka's mock, which only imitates transactions.")
        if keep:
            _stay(stage)
        else:
            typer.echo("To handle an incident yourself in a browser, run `gatekeeper demo --keep`.")


def produce(
    flags: ConnectionFlags,
    topic: Annotated[str, typer.Option(metavar="NAME", help="It is created if it is missing.")] = "bike.hours",
    rate: Annotated[int, typer.Option(min=1, max=10_000, metavar="N", help="Records a second.")] = 50,
    count: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Stop after N records. [default: go on until Ctrl-C]")
    ] = None,
    unit: Annotated[Unit, typer.Option(help="Of temp. The demo's contract promises Celsius.")] = Unit.CELSIUS,
) -> None:
    """Send the demo's bike hours to a real broker and registry."""
    from gatekeeper.demo.hours import hours_without_end, in_fahrenheit
    from gatekeeper.demo.producer import HourProducer

    producer = HourProducer(flags.connect(), topic)
    stop = stop_event()
    hours = takewhile(lambda _: not stop.is_set(), islice(hours_without_end(producer.first_offset), count))
    typer.echo(f"Sending {rate:,} hours a second to {topic} in {unit.title()}.")
    producer.send(map(in_fahrenheit, hours) if unit is Unit.FAHRENHEIT else hours, rate)
    typer.echo(f"Sent {counted(producer.finish(), 'hour')}.")


def _stay(stage: "Stage") -> None:
    from gatekeeper.demo.hosting import demo_console
    from gatekeeper.monitoring.logs import make_logger

    contract = shlex.quote(str(stage.contract.path))
    # The program as it was started, since `make demo` leaves it off the PATH.
    program = (
        [sys.executable, "-m", "gatekeeper"] if sys.argv[0].endswith(".py") else [str(Path(sys.argv[0]).absolute())]
    )
    lines = [
        f"export GATEKEEPER_BOOTSTRAP_SERVERS={stage.connection.kafka['bootstrap.servers']}",
        f"export GATEKEEPER_SCHEMA_REGISTRY={stage.connection.registry['url']}",
        *(f"{shlex.join(program)} {command} {contract}" for command in _TO_TRY),
        f"curl {stage.metrics_url}",
    ]
    typer.echo("\n".join(["\nIn another terminal, try:", *(f"   {line}" for line in lines), ""]))
    log = make_logger(sys.stderr, str, as_json=False, level=logging.WARNING)
    with demo_console(stage, log, typer.echo) as console, suppress(KeyboardInterrupt):
        once = " The link works once, and makes you an operator." if console.link != console.address else ""
        typer.echo(f"Open the console.{once}\n   {console.link}\nCtrl-C ends the demo.")
        while True:
            time.sleep(3600)


add_command(app, produce)
