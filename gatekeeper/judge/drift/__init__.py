"""Judges whether a field still looks as it did: by limits learned from history, or by fixed thresholds."""
