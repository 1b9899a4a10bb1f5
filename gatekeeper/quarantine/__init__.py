"""Reading the quarantine, and acting on it."""
