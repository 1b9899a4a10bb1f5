"""Runs a Kafka broker for use by hand, until Ctrl-C."""

import contextlib
import signal
import sys
import time

from tests.servers.java import missing_tool
from tests.servers.kafka import VERSION, KafkaServer


def main() -> None:
    if missing := missing_tool():
        sys.exit(f"Cannot start Kafka: {missing}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Starting Apache Kafka {VERSION}. The first run downloads it.", flush=True)
    # A person has no fixture to create topics with, and expects to produce straight away.
    with contextlib.suppress(KeyboardInterrupt), KafkaServer({"auto.create.topics.enable": "true"}) as kafka:
        print(f"  address  {kafka.bootstrap}\n  log      {kafka.log_file}", flush=True)
        print("Ctrl-C stops it and deletes its data.", flush=True)
        while kafka.running:
            time.sleep(0.5)
        sys.exit("Kafka stopped by itself. Its log ends:\n" + kafka.log_file.read_text(errors="replace")[-4000:])


if __name__ == "__main__":
    main()
