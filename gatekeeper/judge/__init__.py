"""Columns to verdicts: record rules, windows and incidents."""
