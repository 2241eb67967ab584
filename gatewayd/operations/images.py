"""Serving an image. It cannot be masked, so it goes out whole or not at all (promise 5)."""

from gatewayd import limits
from gatewayd.access.asker import Attempt
from gatewayd.access.content import holds_credential
from gatewayd.access.target import Target, with_target
from gatewayd.display import quoted, timestamp
from gatewayd.errors import Reason, Refused, invalid
from gatewayd.model import requests
from gatewayd.model.results import Image
from gatewayd.operations.call import Call, Pending
from gatewayd.text.formats import SNIFFED, image_format

IMAGE_BYTES = limits.REPLY_BYTES


def read_image(call: Call, attempt: Attempt, _: requests.ReadImage) -> Pending[Image]:
    quota = call.policy.spec.limits
    call.share.check_bytes(quota)
    # The default cap on a reply is sized for text, and most screenshots are over it. A lower one was meant.
    reply_cap = quota.max_output_bytes if quota.max_output_bytes < limits.DEFAULT_OUTPUT_BYTES else IMAGE_BYTES

    def use(target: Target) -> Pending[Image]:
        grant, stat = target.grant, target.existing().stat
        if stat.st_size > (most := min(reply_cap, grant.max_file_bytes)):
            raise invalid(f"{quoted(target.text)} has {stat.st_size:,} bytes; an image may have {most:,}.")
        # Text can be given an image's first bytes, so it is scanned as text is: by name too.
        content = target.content(binary=True, as_text=True)
        data = content.bytes.read(0, content.size) if content.size else b""
        if not (kind := image_format(data[:SNIFFED])):
            raise Refused(Reason.BINARY, f"{quoted(target.text)} is not a PNG, JPEG, GIF or WebP image.")
        if content.masked:
            raise holds_credential()
        image = data, f"image/{kind.lower()}", grant.shown, content.bytes.snapshot.digest, timestamp(stat.st_mtime_ns)
        event = call.event(attempt, content.release(len(data)))
        return Pending([event], lambda receipt: Image(*image, *receipt), len(data))

    pending = with_target(call, attempt, use)
    call.share.spend(quota, pending.size)
    return pending
