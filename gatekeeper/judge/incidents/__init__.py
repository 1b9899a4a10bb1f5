"""Opening, holding, accepting and closing incidents, and halting a partition."""
