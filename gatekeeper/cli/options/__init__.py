"""Flags and arguments, by what they are about."""
