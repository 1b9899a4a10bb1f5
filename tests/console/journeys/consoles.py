"""Runs `gatekeeper console` as an operator would."""

import os
import sys
from pathlib import Path

from tests.support import web
from tests.support.child import Child, free_port

_REPOSITORY = Path(__file__).resolve().parents[3]
_SESSION_KEY = "a key that outlasts a restart, and is long enough"


class ConsoleProcess:
    """Serves during its `with` block, and must then stop cleanly. With a `provider`, people sign in and may act."""

    def __init__(self, topics, *flags, provider=None):
        first = topics[0]
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # By relative paths, which the commands on its pages must not depend on.
        self._folder = first.folder
        contracts = [os.path.relpath(each.contract, self._folder) for each in topics]
        self._command = [sys.executable, "-m", "gatekeeper", "console", *contracts, *map(str, flags)]
        self._command += ["--listen", f"127.0.0.1:{self.port}"]
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("GATEKEEPER_")}
        self._environment |= {
            "PYTHONPATH": str(_REPOSITORY),
            "PYTHONUNBUFFERED": "1",
            "GATEKEEPER_BOOTSTRAP_SERVERS": first.kafka.bootstrap,
            "GATEKEEPER_SCHEMA_REGISTRY": first.registry.url,
        }
        if provider:
            self._command += ["--actions", *provider.flags]
            self._environment |= provider.environment | {"GATEKEEPER_SESSION_KEY": _SESSION_KEY}
        self.child = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        code = self.child.terminate(60)
        # pytest shows this only for a test that failed.
        sys.stdout.write(f"The console's output ends:\n{self.child.output[-8000:]}\n")
        assert (code, "Traceback" in self.child.output) == (0, False), self.child.output

    def start(self):
        log_file = self._folder / f"console-{self.port}.log"
        self.child = Child("the console", self._command, log_file, self._folder, self._environment)
        self.child.wait_for(lambda: web.answers_ok(self.port, "/-/healthy"), 90, "the console to serve")
