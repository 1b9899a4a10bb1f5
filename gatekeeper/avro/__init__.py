"""Bytes to columns and back: framing, decoding, and what a reader can read."""
