"""What changed between two versions of a contract, as a consumer sees it, and whether the change may ship."""
