"""The messages between the gateway and the sandbox's first process. When either end closes, the sandbox ends."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

LAUNCHER_CHANNEL, LAUNCHER_PLAN = 3, 4
"""The descriptors that the launcher starts with."""
_MESSAGE_BYTES = 8192


class Kind(IntEnum):
    # To the sandbox
    START = 1
    SIGNAL = 2
    # To the gateway
    MOUNTED = 3
    STOPPED = 4
    EXITED = 5
    NOT_STARTED = 6
    FAILED = 7
    # To both
    CLOSED = 8


class Message(NamedTuple):
    kind: Kind
    number: int = 0
    """A signal, an exit status or an errno."""
    text: str = ""
    descriptors: Sequence[int] = ()


def send(channel: socket.socket, message: Message) -> None:
    data = bytes([message.kind, message.number]) + message.text.encode(errors="replace")
    with suppress(ConnectionError):  # The next `receive` says so.
        socket.send_fds(channel, [data[:_MESSAGE_BYTES]], message.descriptors)


def receive(channel: socket.socket) -> Message:
    try:
        data, descriptors, _, _ = socket.recv_fds(channel, _MESSAGE_BYTES, 1)
    except ConnectionResetError:  # The other end left a message unread. What it sent before is still to come.
        return receive(channel)
    if not data:
        return Message(Kind.CLOSED)
    return Message(Kind(data[0]), data[1], data[2:].decode(errors="replace"), descriptors)
