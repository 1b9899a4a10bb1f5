"""What was promised: the model, its YAML and ODCS forms, profiles and the catalog."""
