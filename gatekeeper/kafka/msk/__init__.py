"""Signing in to Amazon MSK with IAM."""
