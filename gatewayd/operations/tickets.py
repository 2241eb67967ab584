"""Tickets for prepared reads. The key lives in this process only, so a restart voids them all."""

import base64
import hmac
import json
import os
import time

import msgspec

from gatewayd import limits
from gatewayd.errors import invalid
from gatewayd.model.requests import Prepare, Read

_KEY = os.urandom(32)


def _mac(*parts: str, body: bytes = b"") -> bytes:
    return hmac.digest(_KEY, json.dumps(parts).encode() + body, "sha256")


def place_tag(resolved_path: str) -> bytes:
    """Stands for a path without showing it."""
    return _mac("place", resolved_path)


def issue(caller: str, session: str, request: Prepare, resolved_path: str) -> tuple[str, int]:
    """A ticket, and the second in which it expires."""
    expires = int(time.time()) + limits.TICKET_SECONDS
    arguments = {name: value for name, value in msgspec.structs.asdict(request).items() if value is not None}
    body = expires.to_bytes(8) + place_tag(resolved_path) + msgspec.msgpack.encode(arguments)
    return base64.urlsafe_b64encode(_mac("ticket", caller, session, body=body) + body).decode(), expires


def redeem(caller: str, session: str, ticket: str) -> tuple[Read, bytes]:
    """The prepared request, and the tag of the path that it resolved to."""
    try:
        raw = base64.b64decode(ticket, b"-_", validate=True)
    except ValueError:
        raw = b""
    mac, body = raw[:32], raw[32:]
    if not hmac.compare_digest(mac, _mac("ticket", caller, session, body=body)):
        raise invalid("The ticket was not issued to this caller and session by this gateway. Prepare the read again.")
    if int.from_bytes(body[:8]) < time.time():
        raise invalid("The ticket has expired. Prepare the read again.")
    return Read(**msgspec.msgpack.decode(body[40:])), body[8:40]
