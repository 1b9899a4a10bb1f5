"""Four events on a live topic, handled with the real commands."""
