"""The servers that the tests start on loopback."""
