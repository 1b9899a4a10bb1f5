"""What a team would run in place of the gate. Each has the record rules only: no windows, drift or uniqueness."""
