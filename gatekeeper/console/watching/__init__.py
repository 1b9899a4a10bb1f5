"""What the console knows of each contract, kept fresh: the status of its gate, its counts and its records."""
