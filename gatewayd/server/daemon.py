"""`gatewayd serve`, from the first check to a clean stop."""

import ctypes
import gc
import logging
import os
import queue
import resource
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from gatewayd import __version__, places
from gatewayd.audit.sharing import set_audit_group
from gatewayd.errors import SetupError, UsageError
from gatewayd.instance import Instance
from gatewayd.limits import MIB
from gatewayd.policy.load import group_id
from gatewayd.server import sockets
from gatewayd.server.confine import confine
from gatewayd.server.health import health_of
from gatewayd.server.listeners import Listeners
from gatewayd.server.logs import DaemonLog
from gatewayd.server.retention import Retention
from gatewayd.server.service import Service
from gatewayd.server.tls import Certificates

log = logging.getLogger("gatewayd")

_CHECKPOINT_SECONDS = 60
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@dataclass(frozen=True)
class Settings:
    policy: str | None
    workspace: str | None
    socket: str | None
    socket_group: str | None
    state_dir: Path | None
    signing_key: Path | None
    audit_group: str | None
    keep: int | None
    listen: str | None
    tls_cert: Path | None
    tls_key: Path | None
    tls_client_ca: Path | None
    metrics: str | None
    deadline: float
    confine: bool


def serve(settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT. Raises `SetupError`."""
    # Not an Event: its lock may be held by the very thread that a handler interrupts.
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.put(number))
    _tune_process()
    with ExitStack() as cleanup:
        cleanup.callback((own_log := DaemonLog()).close)
        supervisor = cleanup.enter_context(_supervisor())

        # Everything that can be wrong, or that needs more than the confinement allows, comes first.
        shared, group = os.path.abspath(settings.socket or places.socket()), group_id(settings.socket_group)
        certificates, analysts = _certificates(settings), group_id(settings.audit_group)
        keys = [settings.tls_key] if settings.tls_key else []
        _clear(shared)
        instance = Instance(settings.policy, settings.workspace, settings.state_dir, settings.signing_key, keys)
        cleanup.callback(_print_head, instance)
        cleanup.callback(instance.close)
        set_audit_group(instance.state_dir, analysts)
        callers = instance.source.callers
        if certificates and callers.local:
            raise SetupError("--listen needs callers with a token or a certificate in the policy")
        for path in callers.socket_groups:
            _clear(path)
        instance.scanner.load()
        workspaces = [policy.roots.workspace for policy in callers.policies]
        if settings.confine:
            confine(instance.state_dir, shared, callers.socket_groups, workspaces)
        else:
            log.warning("confinement", extra={"applied": False, "cause": "--no-confine"})

        own_log.start()
        listeners = Listeners(Service(instance.pipeline, settings.deadline))
        cleanup.callback(listeners.close)
        retention = Retention(instance, settings.keep) if settings.keep else None
        pruned = retention.prune() if retention and instance.audit.space.is_low else []  # To make room for the start.
        instance.record_start()
        instance.note(pruned)
        listeners.open_shared(shared, group)
        listeners.open_for(callers)
        ports = {}
        if settings.listen and certificates:
            ports["tls_port"] = listeners.open_tls(settings.listen, certificates)
        if settings.metrics:
            from gatewayd.server.metrics import serve_metrics

            ports["metrics_port"] = serve_metrics(settings.metrics, instance, lambda: listeners.health)
        instance.before_reload = listeners.open_for
        instance.watch()
        if retention:
            retention.start()
        gc.freeze()
        listeners.report(health_of(instance))
        where = {"socket": shared, "workspaces": workspaces, "state_dir": str(instance.state_dir)}
        log.info("serving", extra={"version": __version__, **where, **ports})
        _tell(supervisor, b"READY=1")
        _supervise(instance, listeners, signals)
        _tell(supervisor, b"STOPPING=1")
        log.info("stopping")


def _supervise(instance: Instance, listeners: Listeners, signals: queue.SimpleQueue[int]) -> None:
    due = 0.0
    while True:
        listeners.service.cancel_overdue()
        listeners.report(health_of(instance))
        if time.monotonic() >= due:
            due = time.monotonic() + _CHECKPOINT_SECONDS
            _print_head(instance)
        with suppress(queue.Empty):
            if signals.get(timeout=0.25) != signal.SIGHUP:
                return
            instance.reload()


def _print_head(instance: Instance) -> None:
    """Whoever holds the signing key can rewrite the audit log, but not what journald or a collector has kept."""
    if note := instance.audit.checkpoint():
        log.info("checkpoint", extra={"note": note})


def _clear(path: str) -> None:
    with sockets.claimed(path):
        pass


def _certificates(settings: Settings) -> Certificates | None:
    if settings.listen and settings.tls_cert and settings.tls_key:
        return Certificates(settings.tls_cert, settings.tls_key, settings.tls_client_ca)
    if settings.listen or settings.tls_cert or settings.tls_key or settings.tls_client_ca:
        raise UsageError("--listen, --tls-cert and --tls-key go together: TCP is served over TLS only")
    return None


def _tune_process() -> None:
    os.umask(0o077)
    sys.dont_write_bytecode = True
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with suppress(AttributeError):  # glibc only
        mallopt = ctypes.CDLL(None).mallopt
        # With an arena for each thread, every one of them would keep the buffers of its largest scan.
        mallopt(_M_ARENA_MAX, 1)
        # The copies of a large reply go back to the system, or they would leave holes. A scan's buffers are reused.
        mallopt(_M_MMAP_THRESHOLD, 3 * MIB // 2)
        mallopt(_M_TRIM_THRESHOLD, 16 * MIB)
    # A small read gives up the GIL at each system call. Next to a busy search it would wait 5 ms each time.
    sys.setswitchinterval(0.001)


def _supervisor() -> socket.socket:
    """The socket of sd_notify(3), connected if there is a systemd that listens."""
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError):
            channel.connect("\0" + address[1:] if address[0] == "@" else address)
    return channel


def _tell(supervisor: socket.socket, state: bytes) -> None:
    with suppress(OSError):
        supervisor.send(state)
