"""Opening, holding, accepting and closing incidents."""
