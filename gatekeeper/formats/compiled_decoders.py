"""Whether the compiled decoder is in use. `--version` asks, so this imports neither polars nor fastavro."""

import os
from importlib import import_module

VARIABLE = "GATEKEEPER_DECODER"


def why_not_compiled() -> str | None:
    """None where the compiled decoder is in use."""
    if os.environ.get(VARIABLE) == "fastavro":
        return f"{VARIABLE} asks for it"
    try:
        import_module("gatekeeper.formats.avro._native")
    except ModuleNotFoundError:
        return "the compiled one was not built; install a C compiler and Python's headers, then this package again"
    except ImportError as error:
        return f"the compiled one does not load: {error}"
    return None


def describe_decoders() -> str:
    """What `--version` prints: a line for each format that has a compiled decoder."""
    reason = why_not_compiled()
    return f"Avro decoder: fastavro ({reason})" if reason else "Avro decoder: compiled"
