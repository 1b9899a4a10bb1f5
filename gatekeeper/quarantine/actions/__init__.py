"""What an operator can do about it."""
