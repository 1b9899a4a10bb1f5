"""What the judge reads: field types, columns and faults. It knows no format."""
