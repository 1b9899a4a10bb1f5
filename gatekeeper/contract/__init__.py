"""What was promised: the model, its YAML form, and lint."""
