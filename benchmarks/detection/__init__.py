"""How well learned drift checks stop faults and pass good data. `docs/drift.md` has the method and the results."""
