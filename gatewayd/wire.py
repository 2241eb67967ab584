"""What both ends of a call share: the service's methods, and a refusal as a message."""

from typing import Any

from gatewayd.errors import Reason, Refused
from gatewayd.v1 import gateway_pb2 as pb

_SERVICE = pb.DESCRIPTOR.services_by_name["Gateway"]

SERVICE: str = _SERVICE.full_name
REQUESTS: dict[str, Any] = {method.name: getattr(pb, method.input_type.name) for method in _SERVICE.methods}
REPLIES: dict[str, Any] = {method.name: getattr(pb, method.output_type.name) for method in _SERVICE.methods}
REFUSAL_TRAILER = "gatewayd-refusal-bin"


def pack(refusal: Refused) -> pb.Refusal:
    return pb.Refusal(
        reason=refusal.reason,
        message=refusal.message,
        rule=refusal.rule,
        retry_after=refusal.retry_after,
        log=refusal.log,
        audit_seq=refusal.audit_seq,
    )


def unpack(message: pb.Refusal) -> Refused:
    return Refused(
        Reason(message.reason),
        message.message,
        message.rule or None,
        message.retry_after or None,
        message.log or None,
        message.audit_seq if message.log else None,
    )
