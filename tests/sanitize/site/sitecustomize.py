"""Runs at the start of each Python under a sanitizer, and has it import the transport from the sanitizer's folder."""

import os
import sys
from importlib.util import spec_from_file_location
from pathlib import Path

FOLDER = Path(os.environ["SANITIZER_FOLDER"])


class SanitizedTransport:
    @staticmethod
    def find_spec(name, *_):
        if name != "gatekeeper.kafka.compiled._native":
            return None
        (FOLDER / f"imported.{os.getpid()}").touch()
        return spec_from_file_location(name, FOLDER / "_native.so")


sys.meta_path.insert(0, SanitizedTransport)
# The gates that a test starts are watched too, and Java and the compiler are not.
sys.executable = str(FOLDER / "python")
del os.environ["LD_PRELOAD"]
