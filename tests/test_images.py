"""`read_image`."""

import random

import pytest
from support import github_token, outcome, random_text, refused, sha

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


@pytest.mark.parametrize(
    ("start", "kind"), [(PNG, "png"), (b"\xff\xd8\xff\xe0", "jpeg"), (b"GIF87a", "gif"), (b"RIFF\n\0\0\0WEBP", "webp")]
)
def test_an_image_is_served_whole_and_recorded(live, gw, start, kind):
    live.put("picture", data := start + random.Random(0).randbytes(300_000))
    image = gw.read_image("picture")
    assert (image.data, image.media_type, image.sha256) == (data, f"image/{kind}", sha(data))
    (record,) = live.records(seq=image.audit_seq)
    assert (record["operation"], record["bytes"], record["sha256"]) == ("read_image", len(data), sha(data))


def test_guards_and_caps_hold(host):
    host.put("denied.png", PNG)
    host.put("large.png", PNG + bytes(2000))
    host.put("text.png")
    host.put("empty.png", "")
    host.link("link.png", host.put(host.elsewhere / "a.png", PNG))
    gateway = host.embed(deny=["denied.png"], limits={"max_file_bytes": 1000})
    reasons = [outcome(gateway.read_image, f"{name}.png") for name in ("denied", "large", "text", "empty", "link")]
    assert reasons == ["denied", "invalid_argument", "binary", "binary", "symlink"]
    assert "1,500" in refused(host.embed(limits={"max_output_bytes": 1500}).read_image, "large.png").message


@pytest.mark.parametrize("content", ["mask", "deny", "allow"])
def test_an_images_first_bytes_are_no_way_round_masking(host, content):
    """Promise 5."""
    gateway = host.embed(secrets={"content": content})
    for start in (PNG, b"GIF89a"):
        for line in (github_token(), f'password = "{random_text(20)}"'):
            host.put("f", start + f"\n{line}\n".encode())
            assert outcome(gateway.read_image, "f") == ("granted" if content == "allow" else "denied")


def test_chance_bytes_after_a_name_are_no_password(live, gw):
    live.put("noise.png", PNG + b"\x03sPW \x8d\x9aw9\xb5V\xba\n\x11")
    assert outcome(gw.read_image, "noise.png") == "granted"
