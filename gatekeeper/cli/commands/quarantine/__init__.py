"""`gatekeeper quarantine`: the group of commands that inspect, repair and release stopped records."""

import typer

from gatekeeper.cli.commands import inspection, records
from gatekeeper.cli.commands.quarantine import dismiss, redrive

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Inspect, repair and release quarantined records.")
app.command()(inspection.summary)
app.command("list")(records.list_records)
app.command()(records.show)
app.command()(records.export)
app.command()(inspection.report)
app.command()(redrive.redrive)
app.command()(dismiss.dismiss)
