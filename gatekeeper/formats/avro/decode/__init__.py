"""Avro bodies to a contract's columns."""
