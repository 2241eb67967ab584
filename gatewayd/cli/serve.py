"""`gatewayd serve`."""

import argparse
import dataclasses
from pathlib import Path

from gatewayd import limits
from gatewayd.audit.tools.filters import age_seconds


def add_serve(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no arguments it serves the current folder, where a bare `gatewayd read` finds it."
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--policy", metavar="FILE|DIR", help="a policy, or a folder of them; reloaded when changed")
    what.add_argument("--workspace", metavar="DIR", help="serve this folder under the default policy")
    add = parser.add_argument
    add("--socket", metavar="PATH", help="default: $XDG_RUNTIME_DIR/gatewayd/gateway.sock")
    add("--socket-group", metavar="GROUP", help="let this group connect to --socket too")
    add("--state-dir", metavar="DIR", type=Path, help="the audit log and its key (default: ~/.local/state/gatewayd)")
    add("--signing-key", metavar="FILE", type=Path, help="an Ed25519 key in PEM form (default: made on first start)")
    add("--audit-group", metavar="GROUP", help="let this group read the audit log, and nothing else of the state")
    add("--keep", metavar="AGE", type=age, help="prune records older than this, such as 90d (default: keep all)")
    add("--listen", metavar="HOST:PORT", help="serve over TLS too")
    add("--tls-cert", metavar="FILE", type=Path, help="the certificate chain; reloaded when changed")
    add("--tls-key", metavar="FILE", type=Path, help="its RSA or ECDSA key")
    add("--tls-client-ca", metavar="FILE", type=Path, help="require client certificates signed by this authority")
    add("--metrics", metavar="HOST:PORT", help="serve Prometheus metrics, /healthz and /readyz")
    add("--deadline", metavar="SECONDS", type=seconds, default=limits.DEADLINE_SECONDS, help="for a request (30)")
    add("--no-confine", dest="confine", action="store_false", help="skip Landlock, for a guard that needs the network")
    parser.set_defaults(run=_run)


def seconds(text: str) -> float:
    if not 0 < (value := float(text)) <= 86_400:
        raise argparse.ArgumentTypeError("must be more than 0 and at most 86400 seconds")
    return value


def age(text: str) -> int:
    if not (value := age_seconds(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not an age above zero, such as 90d, 12w or 36h")
    return value


def _run(args: argparse.Namespace) -> None:
    from gatewayd.server.daemon import Settings, serve

    serve(Settings(**{field.name: getattr(args, field.name) for field in dataclasses.fields(Settings)}))
