"""Prometheus metrics and /healthz. No label holds a path, or any other text from an agent."""

import socket
import threading
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler

from prometheus_client import Counter, Gauge, Histogram, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from gatewayd.errors import SetupError
from gatewayd.instance import Instance
from gatewayd.model.events import Access

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30)


class _Quiet(WSGIRequestHandler):
    timeout = 5

    def log_message(self, *_: Any) -> None:
        pass


class _Server(ThreadingWSGIServer):
    def handle_error(self, *_: Any) -> None:
        pass  # A scraper that hangs up is no news.


def serve_metrics(address: str, instance: Instance, serving: Callable[[], bool]) -> int:
    """Returns the port."""
    _measure(instance)
    metrics = make_wsgi_app()

    def app(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if environ["PATH_INFO"] != "/healthz":
            return metrics(environ, start_response)  # type: ignore[no-any-return]
        status = "200 OK" if serving() else "503 Service Unavailable"
        start_response(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

    host, _, port = address.rpartition(":")
    if not port.isdecimal():
        raise SetupError(f"--metrics {address} is not HOST:PORT")
    try:
        _Server.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server = _Server((host.strip("[]") or "127.0.0.1", int(port)), _Quiet)
    except (OSError, OverflowError) as error:
        raise SetupError(f"cannot serve metrics on {address}: {error}") from None
    server.set_app(app)
    threading.Thread(target=server.serve_forever, name="gatewayd-metrics", daemon=True).start()
    return server.server_port


def _measure(instance: Instance) -> None:
    outcomes = Counter("gatewayd_requests", "Grants and refusals", ["caller", "operation", "outcome", "reason"])
    released = Counter("gatewayd_released_bytes", "Bytes of text released", ["caller"])
    latency = Histogram("gatewayd_request_seconds", "Time to answer a call", ["operation"], buckets=_SECONDS)
    flushes = Histogram("gatewayd_audit_flush_seconds", "Time to sign, write and flush a batch", buckets=_SECONDS)
    reload_failures = Counter("gatewayd_policy_reload_failures", "Reloads that left a last good policy in force")
    Gauge("gatewayd_audit_writable", "Whether the audit log can be written").set_function(
        lambda: instance.audit.healthy
    )

    def answered(operation: str, records: Sequence[Access], seconds: float) -> None:
        latency.labels(operation).observe(seconds)
        caller = records[0].caller or ""
        # A grep is one request, however many files it has records for.
        requests = records[:1] if operation == "grep" else records
        for (name, reason), count in Tally((r.operation, r.reason or "") for r in requests).items():
            outcomes.labels(caller, name, "refused" if reason else "granted", reason).inc(count)
        if size := sum(record.bytes or 0 for record in records):
            released.labels(caller).inc(size)

    instance.pipeline.on_answer = answered
    instance.audit.on_flush = flushes.observe
    instance.on_failed_reload = reload_failures.inc
