"""Whether the compiled decoder or fastavro reads records. This imports neither polars nor fastavro."""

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


def decoder_in_use() -> str:
    reason = why_not_compiled()
    return f"fastavro ({reason})" if reason else "compiled"
