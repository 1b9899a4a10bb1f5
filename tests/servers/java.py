"""Fetches Java servers from their Maven artifacts, once, and builds the command that starts one."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from tests.servers.downloads import cached, run_fetcher

OLDEST_JAVA = 17

_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>gatekeeper</groupId><artifactId>test-server</artifactId><version>0</version>
  <dependencies>{}</dependencies>
</project>
"""


def missing_tool() -> str | None:
    """Say what must be installed before a Java server can run here, if anything."""
    if not shutil.which("java"):
        return f"Java {OLDEST_JAVA} or newer is not installed"
    banner = subprocess.run(["java", "-version"], capture_output=True, text=True, check=False).stderr
    version = re.search(r'version "(\d+)', banner)
    if not version or int(version[1]) < OLDEST_JAVA:
        return f"`java` is not version {OLDEST_JAVA} or newer"
    if not shutil.which("mvn"):
        return "Maven is not installed"
    return None


def java(*arguments: str | Path, heap_mb: int) -> list[str | Path]:
    """Favour a quick start over peak speed, and leave no file behind when killed."""
    return ["java", f"-Xmx{heap_mb}m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", *arguments]


def jars(name: str, *artifacts: str) -> Path:
    """Return a folder that holds each `group:artifact:version` and all that it needs to run."""

    def fetch(work: Path, into: Path) -> None:
        dependencies = "".join(_DEPENDENCY.format(*artifact.split(":")) for artifact in artifacts)
        (work / "pom.xml").write_text(_POM.format(dependencies))
        _maven(work, "copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={into}")

    return cached(name, fetch)


def jar(name: str, artifact: str) -> Path:
    """Return the file of one `group:artifact:version`, without what it needs to run."""

    def fetch(work: Path, into: Path) -> None:
        _maven(work, "copy", f"-Dartifact={artifact}", f"-DoutputDirectory={into}")

    return next(cached(name, fetch).glob("*.jar"))


def unpacked(name: str, artifact: str) -> Path:
    """Return a folder that holds the contents of a `group:artifact:version:tar.gz:classifier`."""

    def fetch(work: Path, into: Path) -> None:
        _maven(work, "copy", f"-Dartifact={artifact}", f"-DoutputDirectory={work}")
        with tarfile.open(next(work.glob("*.tar.gz"))) as archive:
            # Set as an attribute because Python before 3.11.4 has no `filter` argument.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(into)

    return cached(name, fetch)


def _maven(work: Path, goal: str, *arguments: str) -> None:
    run_fetcher(work, "mvn", "--batch-mode", "--quiet", f"{_PLUGIN}:{goal}", *arguments)
