"""A contract in the formats of other tools."""
