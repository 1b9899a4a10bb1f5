"""Fetches axe-core, once, from the Java library in which its makers publish it."""

import zipfile
from functools import cache

from tests.servers.java import jar

VERSION = "4.10.2"


@cache
def axe_source() -> str:
    with zipfile.ZipFile(jar(f"axe-{VERSION}", f"com.deque.html.axe-core:selenium:{VERSION}")) as library:
        return library.read("axe.min.js").decode()
