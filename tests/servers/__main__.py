"""Runs a Kafka broker and a schema registry for use by hand, until Ctrl-C."""

import contextlib
import signal
import sys
import time

from gatekeeper.demo.registry import LoopbackRegistry
from tests.servers.broker import VERSION
from tests.servers.java import missing_tool
from tests.servers.kafka import KafkaServer


def main() -> None:
    if missing := missing_tool():
        sys.exit(f"Cannot start Kafka: {missing}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Starting Apache Kafka {VERSION} and a schema registry. The first run downloads Kafka.", flush=True)
    # A person has no fixture to create topics with, and expects to produce straight away.
    broker = KafkaServer({"auto.create.topics.enable": "true"})
    with contextlib.suppress(KeyboardInterrupt), broker as kafka, LoopbackRegistry() as registry:
        print(
            "Ready. In another terminal:\n\n"
            f"  export GATEKEEPER_BOOTSTRAP_SERVERS={kafka.bootstrap}\n"
            f"  export GATEKEEPER_SCHEMA_REGISTRY={registry.url}\n\n"
            f"The broker's log is {kafka.log_file}. Ctrl-C stops both and deletes their data.",
            flush=True,
        )
        while kafka.running:
            time.sleep(0.5)
        sys.exit("Kafka stopped by itself. Its log ends:\n" + kafka.log_file.read_text(errors="replace")[-4000:])


if __name__ == "__main__":
    main()
