"""What a producer runs before it ships: lint, diff, publish, export, fixtures and parity."""
