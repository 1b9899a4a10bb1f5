"""A real Kubernetes API server with its etcd, and the controllers that a test asks for. It has no node."""

import json
import secrets
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from tests.servers.certificates import Authority
from tests.servers.conda import program
from tests.support.child import Child, free_port

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")


class Kubernetes:
    """Serves while its `with` block lasts. `kubeconfig` logs in as an administrator."""

    def __init__(self, *controllers: str) -> None:
        self._controllers = controllers

    def __enter__(self) -> Self:
        with ExitStack() as self._stack:
            self._folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="gatekeeper-kube-")))
            self.kubeconfig = self._folder / "kubeconfig"
            server = self._start_api_server(self._start_etcd())
            server.wait_for(lambda: not self.kubectl("get", "--raw=/readyz").returncode, 120, "the API server")
            self._start(
                "kube-controller-manager",
                f"--kubeconfig={self.kubeconfig}",
                f"--controllers={','.join(self._controllers)}",
                "--leader-elect=false",
                "--secure-port=0",
                f"--flex-volume-plugin-dir={self._folder}",
            )
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def kubectl(self, *arguments: str | Path, given: Sequence[Any] = ()) -> subprocess.CompletedProcess[str]:
        """Each of `given` goes to its standard input as JSON. One List of them would be checked by kubectl alone."""
        command = [program("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self._folder}", *arguments]
        text = "\n".join(map(json.dumps, given))
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=60, env={})

    def ask(self, *arguments: str | Path, given: Sequence[Any] = ()) -> Any:
        """The same for a command that must succeed, giving what it prints."""
        done = self.kubectl(*arguments, "--output=json", given=given)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def _start_etcd(self) -> str:
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._start(
            "etcd",
            f"--data-dir={self._folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        return clients

    def _start_api_server(self, etcd_url: str) -> Child:
        port, token, authority = free_port(), secrets.token_hex(16), Authority(self._folder)
        identity, tokens = authority.issue("api-server"), self._folder / "tokens.csv"
        tokens.write_text(f"{token},admin,admin,system:masters\n")
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(authority.ca_file)}
        settings = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(settings))
        return self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            # It would otherwise refuse to advertise loopback.
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={identity}",
            f"--tls-private-key-file={identity}",
            f"--service-account-key-file={identity}",
            f"--service-account-signing-key-file={identity}",
            f"--service-account-issuer={cluster['server']}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
        )

    def _start(self, name: str, *flags: str) -> Child:
        child = Child(name, [program(name), *flags], self._folder / f"{name}.log", self._folder, env={})
        self._stack.callback(child.kill)
        return child
