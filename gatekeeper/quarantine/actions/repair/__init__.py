"""Changing records' values, as `--fix` says or as `quarantine repair` works out, and finding those that escaped."""
