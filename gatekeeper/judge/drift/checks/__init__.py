"""The learned drift checks. A new one is a `Check` here, listed in `catalogue`, with a `WindowKind` for its finding."""
