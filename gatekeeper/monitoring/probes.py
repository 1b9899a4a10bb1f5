"""`/metrics`, `/healthz` and `/readyz`, as a plain WSGI app, so that a gate does not have to load Flask."""

from collections.abc import Callable, Iterable, Mapping
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app

Probe = Callable[[], list[str]]
"""Gives what is wrong; nothing means all is well."""


def probes_app(registry: CollectorRegistry, probes: Mapping[str, Probe]) -> WSGIApplication:
    """`probes` are by path."""
    metrics: WSGIApplication = make_wsgi_app(registry, disable_compression=True)

    def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if environ["REQUEST_METHOD"] != "GET":
            status, lines = "405 Method Not Allowed", []
        elif path == "/metrics":
            return metrics(environ, start_response)
        elif path not in probes:
            status, lines = "404 Not Found", ["try /metrics, /healthz or /readyz"]
        elif problems := probes[path]():
            status, lines = "503 Service Unavailable", problems
        else:
            status, lines = "200 OK", ["ok"]
        start_response(status, [("Content-Type", "text/plain; charset=utf-8"), ("Allow", "GET")])
        return ["".join(f"{line}\n" for line in lines).encode()]

    return app
