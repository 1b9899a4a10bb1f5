"""Wires the rest together and talks to people."""
