"""Bytes to columns and back, with one folder for each format."""
