"""Accounting for every source record."""
