"""Judging quarantined records again, and releasing those that pass."""
