"""Cutting records into windows, measuring them, deciding about them, and locating the records at fault."""
