"""Prometheus metrics, /healthz and /readyz. No label holds a path, or any other text from an agent."""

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
from gatewayd.server.health import Health

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30)


class _Quiet(WSGIRequestHandler):
    timeout = 5

    def log_message(self, *_: Any) -> None:
        pass


class _Server(ThreadingWSGIServer):
    def handle_error(self, *_: Any) -> None:
        pass  # A scraper that hangs up is no news.


def serve_metrics(address: str, instance: Instance, health: Callable[[], Health]) -> int:
    """Returns the port."""
    _measure(instance)
    metrics = make_wsgi_app()

    def app(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if (path := environ["PATH_INFO"]) not in ("/healthz", "/readyz"):
            return metrics(environ, start_response)  # type: ignore[no-any-return]
        now = health()
        well = now.ready if path == "/readyz" else not now.faults
        status = "200 OK" if well else "503 Service Unavailable"
        start_response(status, [("Content-Type", "text/plain")])
        return [f"{line}\n".encode() for line in (status, *now.faults)]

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
    masked = Counter("gatewayd_masked_reads", "Reads of a file whose credentials were masked", ["caller", "rule"])
    unmasked = Counter("gatewayd_unmasked_reads", "Reads of a file whose credentials were not", ["caller", "rule"])
    audit, source = instance.audit, instance.source
    gauges: list[tuple[str, str, Callable[[], float]]] = [
        ("audit_writable", "Whether the audit log can be written", lambda: audit.healthy),
        ("audit_disk_free_bytes", "Free space on the audit log's disk", lambda: audit.space.free),
        ("audit_disk_low", "Whether the callers that write most may be refused", lambda: audit.space.is_low),
        ("policies_broken", "Policy files of which no version is in force", lambda: len(source.faults.broken)),
        ("policies_stale", "Policy files of which an earlier version is in force", lambda: len(source.faults.stale)),
    ]
    for name, meaning, value in gauges:
        Gauge(f"gatewayd_{name}", meaning).set_function(value)

    def answered(operation: str, records: Sequence[Access], seconds: float) -> None:
        latency.labels(operation).observe(seconds)
        caller = records[0].caller or ""
        # A grep is one request, however many files it has records for.
        requests = records[:1] if operation == "grep" else records
        for (name, reason), count in Tally((r.operation, r.reason or "") for r in requests).items():
            outcomes.labels(caller, name, "refused" if reason else "granted", reason).inc(count)
        if size := sum(record.bytes or 0 for record in records):
            released.labels(caller).inc(size)
        for record in records:
            for rule in record.masked or record.unmasked or ():
                (masked if record.masked else unmasked).labels(caller, rule).inc()

    instance.pipeline.on_answer = answered
    instance.audit.on_flush = flushes.observe
    instance.on_failed_reload = reload_failures.inc
