"""Makes one HTTP request to a server on loopback."""

from contextlib import closing
from http.client import HTTPConnection, HTTPException


def get(port: int, path: str, timeout: float = 10.0) -> tuple[int, str]:
    """Return the status and the text. Unlike urllib, this ignores any proxy that the environment names."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=timeout)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def answers_ok(port: int, path: str) -> bool:
    try:
        return get(port, path)[0] == 200
    except (OSError, HTTPException):
        return False
