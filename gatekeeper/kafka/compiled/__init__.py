"""The compiled transport: C moves records between buffers and the librdkafka of confluent-kafka's own clients."""
