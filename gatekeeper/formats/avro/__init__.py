"""Avro: its schemas, decoding, rewriting and compatibility."""
