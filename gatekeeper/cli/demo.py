"""`gatekeeper demo`."""

import shlex
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from gatekeeper.demo.stage import Stage

_TO_TRY = ("quarantine summary", "quarantine list", "console", "audit")


def demo(
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Real hours to use: event_time, weather, temp, humidity, count.")
    ] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Leave it all running, and print commands to try.")] = False,
) -> None:
    """Watch the gate at work, on an embedded broker and registry."""
    from gatekeeper.demo.hours import generated_hours, hours_from
    from gatekeeper.demo.stage import open_stage
    from gatekeeper.demo.story import Story

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_stage() as stage:
        hours = hours_from(data, stage.contract) if data else list(generated_hours())
        origin = f"from {data}" if data else "of generated data"
        typer.echo(f"A bike-share scheme reports every hour: {len(hours):,} hours {origin}, under this contract.\n")
        text = stage.contract.path.read_text()
        typer.echo("".join(f"   {line}\n" for line in text[text.index("fields:") :].splitlines()), nl=False)
        Story(stage, hours, typer.echo, lambda title: typer.secho(f"\n{title}", bold=True)).tell()
        typer.echo("\nThe gate is the real one. The broker is librdkafka's mock, which only imitates transactions.")
        if keep:
            _stay(stage)
        else:
            typer.echo("To look around for yourself, run `gatekeeper demo --keep`.")


def _stay(stage: "Stage") -> None:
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
    with suppress(KeyboardInterrupt):
        typer.echo(
            "\n".join(["\nIn another terminal, try:", *(f"   {line}" for line in lines), "Ctrl-C ends the demo."])
        )
        while True:
            time.sleep(3600)
