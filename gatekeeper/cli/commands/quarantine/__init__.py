"""`gatekeeper quarantine`: the group of commands that inspect, repair and release stopped records."""

import typer

from gatekeeper.cli.commands.quarantine import dismiss, export, list_records, redrive, report, show, summary

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Inspect, repair and release quarantined records.")
app.command()(summary.summary)
app.command("list")(list_records.list_records)
app.command()(show.show)
app.command()(export.export)
app.command()(report.report)
app.command()(redrive.redrive)
app.command()(dismiss.dismiss)
