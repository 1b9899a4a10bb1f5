"""Builds the peers' environments under .cache, once, apart from the product's."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from tests.servers.broker import VERSION
from tests.servers.downloads import CACHE
from tests.servers.java import jars

_HERE = Path(__file__).resolve().parent
_AVRO = "org.apache.avro:avro:1.12.2"


def python_with(name: str) -> Path:
    """The interpreter of an environment that holds what NAME.txt pins."""
    requirements = _HERE / f"{name}.txt"
    folder = _folder_for(requirements)
    python, stamp = folder / "bin" / "python", folder / "installed"
    if not stamp.exists():
        print(f"Installing {requirements.name} into {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "--no-deps", "--requirement", requirements], check=True)
        stamp.touch()
    return python


def streams_class_path() -> str:
    streams = f"org.apache.kafka:kafka-streams:{VERSION}"
    libraries = jars(f"kafka-streams-{VERSION}", streams, _AVRO, "org.slf4j:slf4j-simple:1.7.36") / "*"
    source = _HERE / "StreamsGate.java"
    classes = _folder_for(source)
    if not (classes / "StreamsGate.class").exists():
        if not shutil.which("javac"):
            raise SystemExit("The Kafka Streams peer needs a JDK. Install one, or leave it out with --contenders.")
        subprocess.run(["javac", "-cp", libraries, "-d", classes, source], check=True)
    return f"{classes}:{libraries}"


def _folder_for(file: Path) -> Path:
    """Named for the file's content, so that a change builds it again."""
    return CACHE / "peers" / f"{file.stem}-{hashlib.sha256(file.read_bytes()).hexdigest()[:12]}"
