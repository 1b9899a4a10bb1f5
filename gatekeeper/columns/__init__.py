"""What the judge reads: field types, and columns of records with their faults. It knows no format."""
