"""What was promised: the model, its YAML and ODCS forms, lint, diff, exports and fixtures."""
