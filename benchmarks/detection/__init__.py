"""How well learned drift checks stop faults and pass good data. docs/measurements.md has the results."""
