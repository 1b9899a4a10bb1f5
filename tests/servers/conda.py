"""Finds the programs that check a deployment or a workflow, or fetches them from conda-forge, once."""

import shutil
import subprocess
from pathlib import Path

from tests.servers.downloads import CACHE
from tests.servers.java import cached

_PACKAGES = {
    "actionlint": "actionlint=1.7.12",
    "caddy": "caddy=2.11.2",
    "docker-compose": "docker-compose=5.5.1",
    "etcd": "etcd=3.4.16",
    "helm": "kubernetes-helm=4.2.0",
    "kube-apiserver": "kubernetes-server=1.34.3",
    "kube-controller-manager": "kubernetes-server=1.34.3",
    "kubectl": "kubernetes-client=1.34.3",
    "python3.11": "python=3.11",
    "python3.12": "python=3.12",
    "python3.13": "python=3.13",
}


def missing_program(*names: str) -> str | None:
    """Say why these can be neither found nor fetched here, if so."""
    missing = [name for name in names if not (CACHE / _folder(name)).exists() and not _installed(name)]
    if missing and not shutil.which("micromamba"):
        return f"PATH has neither {' and '.join(missing)} nor micromamba to fetch from conda-forge with"
    return None


def program(name: str) -> Path:
    """The pinned version where it can be had, so that a result does not depend on the machine."""
    if not (CACHE / _folder(name)).exists() and not shutil.which("micromamba"):
        return Path(shutil.which(name))

    def fetch(work: Path, into: Path) -> None:
        command = ["micromamba", "create", "--yes", "--quiet", "--root-prefix", work / "root", "--prefix", into]
        command += ["--relocate-prefix", CACHE / _folder(name), "--override-channels", "--channel", "conda-forge"]
        # The others are Go programs, whose packages depend on hundreds of megabytes that they never load.
        command += [_PACKAGES[name]] if name.startswith("python") else ["--no-deps", _PACKAGES[name]]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        if done.returncode:
            raise ChildProcessError(f"micromamba could not fetch {_PACKAGES[name]}:\n{done.stderr[-4000:]}")

    return next(path for path in sorted(cached(_folder(name), fetch).rglob(name)) if path.is_file())


def _folder(name: str) -> str:
    return _PACKAGES[name].replace("=", "-")


def _installed(name: str) -> bool:
    """A version manager's shim is on PATH even for a Python that it will not start."""
    if not shutil.which(name):
        return False
    return not name.startswith("python") or not subprocess.run([name, "-V"], capture_output=True).returncode
