"""A broker that refuses topics as managed services do, and takes no record more than an hour old."""

import subprocess
from pathlib import Path

from tests.servers.broker import VERSION
from tests.servers.java import jars, java
from tests.servers.kafka import KafkaServer

_PROPERTIES = {"create.topic.policy.class.name": "ManagedPolicy", "log.message.timestamp.before.max.ms": 3_600_000}


def managed_kafka() -> KafkaServer:
    """Not yet started. ManagedPolicy.java has the rules."""
    server = KafkaServer(_PROPERTIES)
    library = jars(f"kafka-{VERSION}", f"org.apache.kafka:kafka_2.13:{VERSION}", "org.slf4j:slf4j-simple:1.7.36")
    source, classes = Path(__file__).with_name("ManagedPolicy.java"), server.log_file.with_name("classes")
    # Debian's Java runtime has the compiler as a module, though not as the command `javac`.
    compiler = "-m", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"
    clients = library / f"kafka-clients-{VERSION}.jar"
    subprocess.run(java(*compiler, "-cp", clients, "-d", classes, source, heap_mb=256), check=True)
    return server
