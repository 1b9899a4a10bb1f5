"""Reads the Open Data Contract Standard, version 3, as a contract. ci/export/odcs.py writes it."""
