"""The loop that guards a topic."""
