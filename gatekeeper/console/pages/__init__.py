"""The console's pages that only read."""
