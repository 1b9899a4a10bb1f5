"""What an operator can do: redrive, dismiss, accept and resume."""
