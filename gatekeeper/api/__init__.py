"""The few functions that users import, through the top-level package."""
