"""From history to a contract and its profile."""
