"""Packages of Debian or Ubuntu, unpacked into the cache. That needs no root and starts no service."""

import shutil
import subprocess
from pathlib import Path

from tests.servers.downloads import CACHE, cached, run_fetcher


def missing_package(package: str) -> str | None:
    """Say why it cannot be fetched here, if so."""
    if (CACHE / package).exists():
        return None
    if not shutil.which("apt-get"):
        return f"there is no apt-get to fetch the package {package}"
    return None if _offered(package) else f"apt does not list the package {package} (run `apt-get update`)"


def unpacked(package: str, *companions: str) -> Path:
    """The folder that stands for / in the package, and in those of its companions that apt has."""

    def fetch(work: Path, into: Path) -> None:
        run_fetcher(work, "apt-get", "download", package, *filter(_offered, companions))
        for file in work.glob("*.deb"):
            run_fetcher(work, "dpkg-deb", "--extract", file, into)

    return cached(package, fetch)


def _offered(package: str) -> bool:
    shown = subprocess.run(["apt-cache", "show", package], capture_output=True, text=True, check=False)
    return "\nFilename:" in shown.stdout
