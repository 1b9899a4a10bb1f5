"""Drift: a field that no longer behaves as in its profile or its recent past, by learned or by fixed limits."""
