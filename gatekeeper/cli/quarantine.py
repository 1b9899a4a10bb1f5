"""`gatekeeper quarantine`: the group of commands that inspect, repair and release stopped records."""

import typer

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Inspect, repair and release quarantined records.")
