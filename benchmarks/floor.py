"""The floor: a grpcio call that appends one line, flushes it and returns as many bytes as it is asked for."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

LINE = b"x" * 600 + b"\n"


def caller(address):
    """A function that fetches so many bytes."""
    stub = grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]).unary_unary("/floor/Call")
    return lambda size: stub(size.to_bytes(4))


def serve(address, path):
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    payload = bytes(2**20)

    def call(request, _):
        os.write(log, LINE)
        os.fdatasync(log)
        return payload[: int.from_bytes(request)]

    server = grpc.server(ThreadPoolExecutor(16))
    server.add_registered_method_handlers("floor", {"Call": grpc.unary_unary_rpc_method_handler(call)})
    server.add_insecure_port(address)
    server.start()
    print(flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    serve(*sys.argv[1:])
