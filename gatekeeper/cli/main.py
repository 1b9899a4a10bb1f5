"""The `gatekeeper` command: its subcommands, and the exit code of each kind of failure.

Command modules import what they need inside their functions, so that `--help` does not wait for polars.
"""

import io
import os
import sys
from typing import Annotated

import typer
from typer.core import TyperGroup

from gatekeeper.cli.commands import (
    accept,
    audit,
    catalog,
    check,
    compat,
    console,
    cutover,
    demo,
    diff,
    export,
    fixtures,
    learn,
    lint,
    parity,
    publish,
    quarantine,
    resume,
    run,
)
from gatekeeper.cli.exits import Exit
from gatekeeper.cli.registration import add_command
from gatekeeper.errors import EnvironmentFailure, UnusableInput


class _DemoFirst(TyperGroup):
    """Typer lists the commands that have subcommands last, but a newcomer starts with the demo."""

    def list_commands(self, ctx: object) -> list[str]:
        return sorted(self.commands, key=lambda name: name != "demo")


app = typer.Typer(
    name="gatekeeper",
    cls=_DemoFirst,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.add_typer(demo.app, name="demo")
add_command(app, run.run)
app.add_typer(quarantine.app, name="quarantine")
add_command(app, accept.accept)
add_command(app, resume.resume)
add_command(app, audit.audit)
add_command(app, cutover.cutover)
add_command(app, console.console)
add_command(app, check.check)
add_command(app, learn.learn)
add_command(app, lint.lint)
add_command(app, diff.diff)
add_command(app, compat.compat)
add_command(app, publish.publish)
add_command(app, catalog.catalog)
add_command(app, export.export)
add_command(app, fixtures.fixtures)
add_command(app, parity.parity)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        from gatekeeper.formats.compiled_decoders import describe_decoders
        from gatekeeper.kafka.compiled.library import describe_transport

        typer.echo(f"gatekeeper {version('kafka-gatekeeper')}\n{describe_decoders()}\n{describe_transport()}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", is_eager=True, callback=_print_version, help="Print the version, decoder and transport."
        ),
    ] = False,
) -> None:
    """Stop Kafka records whose meaning has changed before a model reads them.

    Exit codes: 0 clean, 1 findings, 2 wrong usage or an unusable contract or file, 3 the environment failed.
    """


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A value in another script, or a report's own arrows, must not crash it where the locale cannot write them.
        sys.stdout.reconfigure(errors="backslashreplace")
    # numpy would start a thread for each core to multiply matrices with, which nothing here does.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(arguments, prog_name="gatekeeper")
    except UnusableInput as error:
        typer.echo(str(error), err=True)
        sys.exit(Exit.UNUSABLE)
    except EnvironmentFailure as error:
        typer.echo(str(error), err=True)
        sys.exit(Exit.ENVIRONMENT)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        typer.echo(f"{error.filename or 'the system'}: {error.strerror or error}", err=True)
        sys.exit(Exit.ENVIRONMENT)
