"""Changing a record's values as `--fix` says, and encoding it again."""
