"""What happened to a field, which held records can be repaired, and which faulty ones escaped. It needs no profile."""
