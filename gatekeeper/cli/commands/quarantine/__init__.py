"""`gatekeeper quarantine`: the group of commands that inspect, repair and release stopped records."""

import typer

from gatekeeper.cli.commands.quarantine import (
    dismiss,
    escaped,
    export,
    history,
    list_records,
    redrive,
    repair,
    report,
    show,
    summary,
)
from gatekeeper.cli.registration import add_command

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Inspect, repair and release quarantined records.")
add_command(app, summary.summary)
add_command(app, list_records.list_records, "list")
add_command(app, show.show)
add_command(app, export.export)
add_command(app, report.report)
add_command(app, repair.repair)
add_command(app, escaped.escaped)
add_command(app, redrive.redrive)
add_command(app, dismiss.dismiss)
add_command(app, history.history)
