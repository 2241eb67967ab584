"""Provider tokens, by Kingfisher's rules as rules/providers.yaml adapts them.

It runs offline: validation, which goes to the network, is taken out of the rules. Inline "ignore" comments are off.
"""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import kingfisher_sdk
import msgspec

from gatewayd.secrets import judge, rules
from gatewayd.secrets.finding import Finding
from gatewayd.secrets.rule_cache import CacheEntry

_CATALOG = "catalog.yaml"
_IN_DIGEST = re.compile(rb"(?:sha\d{3}[=-]|h1:)[\w+/-]*\Z")
_FILTER = "betterleaks_filter"
# Most rules let a token end only at a quote or a blank, which misses `f(token)`, `<a>token</a>` and `token@host`.
_NARROW_END = r"""(?:\\?['"\x60]|[\s;]|\\[nr]|$)"""
_WIDE_END = r"(?:[^a-zA-Z0-9_+/=-]|$)"
_REMOVED: dict[str, Any] = {"depends_on_rule": [], "path": None, "validation": None, "revocation": None}
# Some rules take in the quote or the escape after a token.
_TOKEN = re.compile(rb"""[\s"'`]*((?:[^\s"'`\\]|\\+/)*)""")


class Providers:
    def __init__(self, cache_dir: Path | None) -> None:
        self._scanner = kingfisher_sdk.Scanner(_load(cache_dir), base64=False)

    def find(self, data: bytes, cancellation: kingfisher_sdk.CancellationToken) -> list[Finding]:
        """Raises RuntimeError when cancelled."""
        if data.startswith((b"\xff\xfe", b"\xfe\xff", b"\xef\xbb")):
            data = b"  " + data[2:]  # Given a BOM, Kingfisher would transcode, and give offsets into its own copy.
        findings = []
        for found in self._scanner.scan(data, cancellation=cancellation):
            location = found.location
            token = _TOKEN.match(data, location["start_offset"], location["end_offset"])
            is_digest = _IN_DIGEST.search(data, max(0, location["start_offset"] - 100), location["start_offset"])
            if token and token[1] and not is_digest and not judge.is_placeholder(token[1]):
                findings.append(Finding(*token.span(1), _short_name(found.rule_id)))
        return findings


def _short_name(rule_id: str) -> str:
    return rule_id.partition(".")[2].removeprefix("secrets/")


def _load(cache_dir: Path | None) -> kingfisher_sdk.Rules:
    """Kingfisher distrusts a cache beneath any shared folder. So it gets a private copy of ours, for a moment."""
    leave_out = "|".join(rules.load("providers")["leave_out"])
    entry = CacheEntry(cache_dir, "providers", (kingfisher_sdk.__version__, leave_out, _WIDE_END, _REMOVED, _FILTER))
    stored = entry.read()
    files = msgspec.msgpack.decode(stored) if stored else {_CATALOG: _catalog(leave_out)}
    # In a container, /tmp may be read-only or shared.
    writable = [place for place in ("/dev/shm", "/tmp", cache_dir) if place and os.access(place, os.W_OK)]
    with tempfile.TemporaryDirectory(dir=writable[0] if writable else None) as scratch:
        folder = Path(scratch)
        for name, content in files.items():
            (folder / name).touch(0o600)
            (folder / name).write_bytes(content)
        loaded = kingfisher_sdk.Rules([folder / _CATALOG], builtins=False, cache_dir=folder)
        if loaded.cache_status == "stored" or not stored:
            entry.write(msgspec.msgpack.encode({path.name: path.read_bytes() for path in folder.iterdir()}))
    return loaded


def _catalog(leave_out: str) -> bytes:
    built_in = kingfisher_sdk.Rules(cache=False)
    # An invisible rule finds the id that goes with another rule's secret.
    ids = [rule["id"] for rule in built_in.metadata() if rule["visible"]]
    kept = [built_in.detail(each) for each in ids if not re.fullmatch(leave_out, _short_name(each))]
    shared_filter = min((rule[_FILTER] for rule in kept if rule[_FILTER]), key=lambda each: len(repr(each)))
    return msgspec.json.encode({"rules": [_adapted(rule, shared_filter) for rule in kept]})


def _adapted(rule: dict[str, Any], shared_filter: dict[str, Any]) -> dict[str, Any]:
    # The filter that every rule repeats is most of the time to load them, and passes a token with "false" in it.
    if rule[_FILTER] == shared_filter:
        rule[_FILTER] = None
    elif rule[_FILTER] and rule[_FILTER].get("left") == shared_filter:
        rule[_FILTER] = rule[_FILTER]["right"]
    del rule["detection_regex"]
    return rule | _REMOVED | {"pattern": rule["pattern"].replace(_NARROW_END, _WIDE_END)}
