"""Whether a new schema may follow older ones, as a registry decides it, and what a registry overlooks."""
