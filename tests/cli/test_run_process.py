"""What `run` loads, and how it sets up its process: both decide how much memory a gate takes."""

import json
import os
import platform
import subprocess
import sys

import pytest

from tests.support.stream import offsets, readings

HEAVY = {
    *("pandera", "pandas", "pyarrow", "flask", "jinja2", "authlib", "cryptography", "boto3", "charset_normalizer"),
    *("google.protobuf", "jsonschema_rs", "msgspec", "confluent_kafka.schema_registry"),
    *(f"gatekeeper.{name}" for name in ("api", "audit", "console", "demo", "files.reading", "learn.learner")),
}
VARIABLES = "POLARS_MAX_THREADS", "MALLOC_ARENA_MAX", "MALLOC_TRIM_THRESHOLD_", "GLIBC_TUNABLES", "_RJEM_MALLOC_CONF"
REPORTING = """
import atexit, json, sys
atexit.register(lambda: print(json.dumps([*sys.modules])))
from gatekeeper.cli.main import main
main()
"""
HEAPS = """
import ctypes, os, threading
from gatekeeper.cli.process import set_up_for_gates
set_up_for_gates()
together = threading.Barrier(3)
threads = [threading.Thread(target=lambda: (bytes(10_000), together.wait())) for _ in range(3)]
[each.start() for each in threads], [each.join() for each in threads]
print(os.environ["POLARS_MAX_THREADS"], os.environ.get("MALLOC_TRIM_THRESHOLD_"))
ctypes.CDLL(None).malloc_stats()
"""


def python(code, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in VARIABLES} | variables
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100, check=False)


def test_a_gate_for_avro_loads_no_library_or_command_that_it_does_not_use(stream):
    stream.create()
    stream.send(readings([1, 500]))
    servers = "--bootstrap-servers", stream.kafka.bootstrap, "--schema-registry", stream.registry.url

    done = python(REPORTING, "run", stream.contract, *servers, "--listen", "127.0.0.1:0", "--until-end")

    assert (done.returncode, offsets(stream.quarantined())) == (0, [1]), done.stderr
    assert HEAVY & {*json.loads(done.stdout)} == set()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the heaps are glibc's")
@pytest.mark.parametrize(
    ("chosen", "heaps", "printed"),
    [
        ({}, 1, "1 16777216"),
        ({"MALLOC_ARENA_MAX": "2", "POLARS_MAX_THREADS": "3"}, 2, "3 16777216"),
        ({"GLIBC_TUNABLES": "glibc.malloc.arena_max=3"}, 3, "1 None"),
    ],
)
def test_threads_share_one_heap_unless_the_user_has_chosen_otherwise(chosen, heaps, printed):
    done = python(HEAPS, **chosen)

    assert (done.stderr.count("Arena "), done.stdout.strip()) == (heaps, printed)
