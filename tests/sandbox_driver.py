"""Stands in for the gateway: `run PLAN` or `mount OPTIONS`, each as JSON, with a tiny read-only FUSE server."""

import json
import os
import signal
import stat
import struct
import sys
import threading
from contextlib import suppress
from errno import ENOENT, ENOSYS

from gatewayd.errors import SetupError
from gatewayd.sandbox.confine import confine
from gatewayd.sandbox.mount import Mount
from gatewayd.sandbox.plan import Bind, Plan, View
from gatewayd.sandbox.process import Sandbox

LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 14, 15, 26, 36, 42
TREE = {"work": {"seen": b"through the view\n", ".git": {}}, "note": b"a host file\n"}


def serve(fuse):
    nodes = [None, TREE]

    def attributes(number):
        node = nodes[number]
        mode = stat.S_IFDIR | 0o755 if isinstance(node, dict) else stat.S_IFREG | 0o644
        return struct.pack("6Q10I", number, len(node), *[0] * 7, mode, 1, os.getuid(), os.getgid(), 0, 4096, 0)

    def answer(operation, number, body):
        if operation == INIT:
            return struct.pack("4I2HI40x", 7, 31, 0, 0, 0, 0, 4096)
        if operation == GETATTR:
            return struct.pack("Q8x", 3600) + attributes(number)
        if operation == LOOKUP:
            if (name := body.rstrip(b"\0").decode()) not in nodes[number]:
                return ENOENT
            nodes.append(nodes[number][name])
            return struct.pack("4Q8x", len(nodes) - 1, 0, 3600, 3600) + attributes(len(nodes) - 1)
        return {OPEN: bytes(16), READ: nodes[number]}.get(operation, ENOSYS)

    with suppress(OSError):
        while request := os.read(fuse, 1 << 17):
            operation, unique, number = struct.unpack_from("=4xIQQ", request)
            if operation not in (FORGET, BATCH_FORGET, INTERRUPT):
                reply = answer(operation, number, request[40:])
                error, data = (-reply, b"") if isinstance(reply, int) else (0, reply)
                os.write(fuse, struct.pack("IiQ", 16 + len(data), error, unique) + data)


def start_serving(fuse):
    confine([])
    threading.Thread(target=serve, args=[fuse], daemon=True).start()


def run(views, binds=(), **fields):
    with Sandbox(Plan(views=[View(*each) for each in views], binds=[Bind(*each) for each in binds], **fields)) as box:
        start_serving(box.fuse)
        return box.run()


def mount(**options):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    with Mount(**options) as mounted:
        start_serving(mounted.fuse)
        print("mounted", flush=True)
        signal.sigwait([signal.SIGTERM])


if __name__ == "__main__":
    try:
        sys.exit({"run": run, "mount": mount}[sys.argv[1]](**json.loads(sys.argv[2])))
    except SetupError as error:
        print(error, file=sys.stderr)
        sys.exit(getattr(error, "status", 125))
