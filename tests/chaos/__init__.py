"""Gates under random faults, and a checker that shares no code with them."""
