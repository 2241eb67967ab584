"""One gRPC server for each way in, since grpcio cannot tell on which of a server's sockets a call came."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from gatewayd import limits, wire
from gatewayd.errors import SetupError
from gatewayd.policy.callers import Callers
from gatewayd.server import service, sockets
from gatewayd.server.health import Health
from gatewayd.server.tls import Certificates

_OPTIONS = [
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", limits.REQUEST_BYTES),
    # A client with more calls than this queues them itself, and is not refused.
    ("grpc.max_concurrent_streams", limits.CALLS_IN_FLIGHT // 4),
    # With this on, a call that follows a finished one closely can be reset for being over that limit.
    ("grpc.http.overload_protection", 0),
]
# A certificate is checked at the handshake only, so connections are made to start over now and then.
_TLS_OPTIONS = [("grpc.max_connection_age_ms", 3_600_000)]
_GRACE_SECONDS = 5


class Listeners:
    def __init__(self, calls: service.Service) -> None:
        self.service = calls
        self._servers: list[grpc.Server] = []
        self._own_sockets: set[str] = set()
        self._health = health.HealthServicer()
        self._reported: dict[str, bool] = {}
        self.report(Health(ready=False, faults=["starting"]))

    def report(self, now: Health) -> None:
        """The server as a whole is well only without faults. Its service is up for as long as it answers reads."""
        self.health, status = now, health_pb2.HealthCheckResponse
        for name, well in (("", not now.faults), (wire.SERVICE, now.ready)):
            if self._reported.get(name) != well:
                self._reported[name] = well
                self._health.set(name, status.SERVING if well else status.NOT_SERVING)

    def open_shared(self, path: str, group: int | None) -> None:
        self._open_socket(path, service.shared_socket)
        sockets.share(path, group)

    def open_for(self, callers: Callers) -> None:
        """Bind the callers' own sockets. One whose caller is gone stays bound, and knows nobody."""
        for path in callers.socket_groups.keys() - self._own_sockets:
            self._open_socket(path, service.own_socket(path))
            self._own_sockets.add(path)
        for path, group in callers.socket_groups.items():
            sockets.share(path, group)

    def open_tls(self, address: str, certificates: Certificates) -> int:
        return self._open(address, service.tls, certificates.credentials())

    def close(self) -> None:
        self._health.enter_graceful_shutdown()
        for stopped in [server.stop(_GRACE_SECONDS) for server in self._servers]:
            stopped.wait()
        self.service.pool.shutdown()

    def _open_socket(self, path: str, authenticate: service.Authenticate) -> None:
        with sockets.claimed(path):
            self._open(f"unix:{path}", authenticate, None)

    def _open(
        self, address: str, authenticate: service.Authenticate, credentials: grpc.ServerCredentials | None
    ) -> int:
        # Health and reflection need no identity, so their threads are apart from everyone's reads.
        pool = ThreadPoolExecutor(limits.CALLS_IN_FLIGHT, "gatewayd-health")
        server = grpc.server(pool, options=_OPTIONS + (_TLS_OPTIONS if credentials else []))
        server.add_registered_method_handlers(
            wire.SERVICE, self.service.handlers(service.Listener(address, authenticate))
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        reflection.enable_server_reflection((wire.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME), server)
        try:
            port = server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        except RuntimeError:
            raise SetupError(f"cannot listen on {address}: it is in use, malformed or not permitted") from None
        server.start()
        self._servers.append(server)
        return port
