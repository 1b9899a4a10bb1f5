"""Users' files to columns."""
