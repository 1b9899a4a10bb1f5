"""The state topic and every format in it."""
