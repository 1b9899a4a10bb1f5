"""The `gatekeeper` command: its subcommands, and the exit code of each kind of failure.

Command modules import what they need inside their functions, so that `--help` does not wait for polars.
"""

import io
import os
import re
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
app.command()(run.run)
app.add_typer(quarantine.app, name="quarantine")
app.command()(accept.accept)
app.command()(resume.resume)
app.command()(audit.audit)
app.command()(cutover.cutover)
app.command()(console.console)
app.command()(check.check)
app.command()(learn.learn)
app.command()(lint.lint)
app.command()(diff.diff)
app.command()(compat.compat)
app.command()(publish.publish)
app.command()(catalog.catalog)
app.command()(export.export)
app.command()(fixtures.fixtures)
app.command()(parity.parity)
for _command in (*app.registered_commands, *quarantine.app.registered_commands):
    # Left to itself, the list of commands cuts each description at the terminal's edge.
    _command.short_help = re.split(r"(?<=\.)\s", _command.callback.__doc__ or "")[0]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        from gatekeeper.formats.native import describe_decoders

        typer.echo(f"gatekeeper {version('kafka-gatekeeper')}\n{describe_decoders()}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Print the version and decoder.")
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
