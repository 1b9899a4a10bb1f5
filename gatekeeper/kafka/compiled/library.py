"""Whether the compiled transport is in use. `--version` asks, so this imports neither numpy nor polars."""

import os
from functools import cache
from importlib import import_module
from typing import Any

import confluent_kafka
from confluent_kafka import cimpl

VARIABLE = "GATEKEEPER_TRANSPORT"
TESTED_RELEASES = ("2.16",)
"""Of librdkafka and of confluent-kafka. Before adding one, run `make test`, `make sanitize` and `make chaos` on it."""
PLUGINS_KEY = "plugin.library.paths"


def why_not_compiled() -> str | None:
    """None where the compiled transport is in use."""
    if os.environ.get(VARIABLE) == "python":
        return f"{VARIABLE} asks for it"
    return why_unusable(confluent_kafka.libversion()[0], confluent_kafka.version())


def describe_transport() -> str:
    """What `--version` prints."""
    reason = why_not_compiled()
    return f"Kafka transport: Python ({reason})" if reason else "Kafka transport: compiled"


def with_plugin(settings: dict[str, Any]) -> dict[str, Any]:
    """librdkafka loads the extension as one of a client's plugins, and so tells it of the client."""
    own = import_module("gatekeeper.kafka.compiled._native").__file__
    return {**settings, PLUGINS_KEY: ";".join(filter(None, (settings.get(PLUGINS_KEY), own)))}


@cache
def why_unusable(library_version: str, binding_version: str) -> str | None:
    for name, version in (("librdkafka", library_version), ("confluent-kafka", binding_version)):
        if ".".join(version.split(".")[:2]) not in TESTED_RELEASES:
            return f"the compiled one is not tested with {name} {version}"
    try:
        from gatekeeper.kafka.compiled import _native

        _native.bind(cimpl.__file__)
        # It has no broker to connect to.
        trial = confluent_kafka.Producer(with_plugin({"log_level": 0}))
        _native.adopt(trial)
    except ImportError as error:
        if error.name == __package__ or isinstance(error, ModuleNotFoundError):
            return "the compiled one was not built; install a C compiler and Python's headers, then this package again"
        return f"the compiled one does not load: {error}"
    except (OSError, confluent_kafka.KafkaException) as error:
        return f"the compiled one cannot reach librdkafka: {error}"
    return None
