"""Stands in for your consumer: counts what its group has not yet read of a topic, commits, and stops."""

import argparse
import os
import sys
from contextlib import closing

from confluent_kafka import Consumer, KafkaError

PATIENCE_S = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topic")
    parser.add_argument("--group", required=True)
    arguments = parser.parse_args()
    if not (brokers := os.getenv("GATEKEEPER_BOOTSTRAP_SERVERS")):
        parser.error("set GATEKEEPER_BOOTSTRAP_SERVERS")

    settings = {
        "bootstrap.servers": brokers,
        "group.id": arguments.group,
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
        "enable.partition.eof": True,
    }
    count, finished = 0, set()
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe([arguments.topic])
        while not finished or len(finished) < len(consumer.assignment()):
            if (message := consumer.poll(PATIENCE_S)) is None:
                sys.exit("Kafka did not answer.")
            if (error := message.error()) is None:
                count += 1
            elif error.code() == KafkaError._PARTITION_EOF:
                finished.add(message.partition())
            else:
                sys.exit(error.str())
    sys.stdout.write(f"Read {count:,} records of {arguments.topic}.\n")


if __name__ == "__main__":
    main()
