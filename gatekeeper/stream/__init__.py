"""Kafka and the registry: the loop, the transaction, state and metrics."""
