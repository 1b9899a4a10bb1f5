"""Users' files to columns, and what works on files alone: parity, fixtures and the catalog."""
