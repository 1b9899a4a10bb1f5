"""Everything that talks to Kafka or a schema registry."""
