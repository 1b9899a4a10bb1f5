"""What a quarantine holds."""
