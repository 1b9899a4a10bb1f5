"""What tests use to drive a gate from the outside."""
