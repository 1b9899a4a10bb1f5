"""What a rule found, as data: its kinds, its one wording, and its stored form."""
