"""Which transport is used, what `--version` says of it, and that a gate does without the compiled one."""

import subprocess
import sys

import confluent_kafka
import pytest

from gatekeeper.errors import UnusableInput
from gatekeeper.kafka.batch_clients import BatchConsumer, BatchProducer
from gatekeeper.kafka.compiled.choice import batch_consumer, batch_producer
from gatekeeper.kafka.compiled.library import PLUGINS_KEY, VARIABLE, why_unusable
from gatekeeper.kafka.connection import Connection
from tests.support.stream import offsets, readings
from tests.support.transports import OnTransport, on_both

NOT_BUILT = "import sys; sys.modules['gatekeeper.kafka.compiled._native'] = None\n"
UNTESTED = "import confluent_kafka; confluent_kafka.libversion = lambda: ('2.160.0', 0x02A000FF)\n"
MAIN = "from gatekeeper.cli.main import main; main({!r})\n"
HEAVY_IMPORTS = "import atexit, sys; atexit.register(lambda: print({'numpy', 'polars'} & {*sys.modules}))\n"
EXTENSION_LOADED = (
    "import atexit, sys; atexit.register(lambda: print('gatekeeper.kafka.compiled._native' in sys.modules))\n"
)
PLUGIN = """
#include <stdio.h>
int conf_init(void) { FILE *log = fopen(LOG, "a"); fputs("loaded\\n", log); return fclose(log); }
"""


def output_of(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "asked", "said"),
    [
        ("", "", "compiled"),
        ("", "python", "Python (GATEKEEPER_TRANSPORT asks for it)"),
        (UNTESTED, "", "Python (the compiled one is not tested with librdkafka 2.160.0)"),
        (
            NOT_BUILT,
            "",
            "Python (the compiled one was not built; install a C compiler and Python's headers, then this package"
            " again)",
        ),
    ],
    ids=["compiled", "asked-for", "untested", "not-built"],
)
def test_the_version_names_the_transport_without_importing_numpy(compiled, monkeypatch, before, asked, said):
    monkeypatch.setenv(VARIABLE, asked)

    assert output_of(before + HEAVY_IMPORTS + MAIN.format(["--version"]))[2:] == [f"Kafka transport: {said}", "set()"]


def test_an_untested_confluent_kafka_is_a_reason_too():
    reason = why_unusable(confluent_kafka.libversion()[0], "2.1.6")

    assert reason == "the compiled one is not tested with confluent-kafka 2.1.6"


def test_with_an_untested_librdkafka_the_gate_works_and_never_loads_the_extension(compiled, stream):
    stream.create()
    stream.send(readings([1, 500, 2]))
    words = ["run", str(stream.contract), "--until-end", "--listen", "127.0.0.1:0"]
    words += ["--bootstrap-servers", stream.kafka.bootstrap, "--schema-registry", stream.registry.url]

    assert output_of(UNTESTED + EXTENSION_LOADED + MAIN.format(words))[-1] == "False"
    assert (offsets(stream.validated()), offsets(stream.quarantined())) == ([0, 2], [1])


def test_the_gates_clients_are_compiled_unless_python_is_asked_for(compiled, monkeypatch):
    from gatekeeper.kafka.compiled.clients import CompiledConsumer, CompiledProducer

    def kinds():
        connection = Connection({}, {})
        return type(batch_consumer(connection, {}, {"group.id": "g"})), type(batch_producer(connection, {}, {}))

    assert kinds() == (CompiledConsumer, CompiledProducer)
    monkeypatch.setenv(VARIABLE, "python")
    assert kinds() == (BatchConsumer, BatchProducer)


def test_a_users_own_plugins_are_loaded_by_both_clients(compiled, cc, tmp_path):
    def loads(transport):
        logs = [tmp_path / f"{transport}-{number}.log" for number in range(2)]
        plugins = [cc(f"{log.stem}.so", PLUGIN, "-shared", "-fPIC", f'-DLOG="{log}"') for log in logs]
        connection = OnTransport(transport, "", {PLUGINS_KEY: ";".join(map(str, plugins))})
        connection.consumer({}, {"group.id": "g"}).close()
        connection.producer({}, {})
        return [log.read_text().count("loaded") for log in logs]

    assert on_both(loads) == [2, 2]


@pytest.mark.parametrize(
    ("properties", "named"),
    [
        ({PLUGINS_KEY: "/nowhere/plugin.so"}, "/nowhere/plugin.so"),
        ({"no.such.property": "1"}, "no.such.property"),
        # librdkafka finds these two only once it has told its plugins of the client.
        ({"partition.assignment.strategy": "none-such"}, "none-such"),
        ({"security.protocol": "ssl", "ssl.ca.location": "/nowhere/ca.pem"}, "ssl.ca.location"),
    ],
    ids=["plugin", "property", "strategy", "certificate"],
)
def test_a_client_that_cannot_be_made_says_why_and_does_not_spoil_the_next(compiled, properties, named):
    def refusal(transport):
        with pytest.raises(UnusableInput) as refused:
            OnTransport(transport, "", properties).consumer({}, {"group.id": "g"})
        assert OnTransport(transport, "").producer({}, {}).take_undelivered() == []
        with pytest.raises(UnusableInput):
            OnTransport(transport, "", properties).producer({}, {})
        return refused.value.message

    assert named in on_both(refusal)
