"""`run --workers`: a light parent that keeps several processes running, and speaks for them all."""
