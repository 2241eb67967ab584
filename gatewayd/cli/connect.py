"""The flags by which a command reaches a daemon, or runs an embedded gateway."""

import argparse
import os
from typing import TYPE_CHECKING

from gatewayd.errors import UsageError

if TYPE_CHECKING:
    from gatewayd.client.methods import Methods


def add_connection(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("which gateway", "Default: GATEWAYD_ADDRESS, else a bare `gatewayd serve`.")
    where = group.add_mutually_exclusive_group()
    where.add_argument("--address", help="a daemon, as unix:PATH or HOST:PORT")
    where.add_argument("--policy", metavar="FILE", help="no daemon: run the gateway here, under this policy")
    where.add_argument("--workspace", metavar="DIR", help="no daemon: serve this folder under the default policy")
    group.add_argument("--state-dir", metavar="DIR", help="without a daemon: where the audit log goes")
    group.add_argument("--token-file", metavar="FILE", help="holds a bearer token (default: GATEWAYD_TOKEN)")
    group.add_argument("--tls-ca", metavar="FILE", help="the authority that signed the daemon's certificate")
    group.add_argument("--tls-cert", metavar="FILE", help="a client certificate")
    group.add_argument("--tls-key", metavar="FILE", help="its key")
    group.add_argument(
        "--session",
        default=os.environ.get("GATEWAYD_SESSION"),
        help="groups calls in the audit log and scopes what `verify` remembers (default: GATEWAYD_SESSION, or new)",
    )


def connect(args: argparse.Namespace) -> "Methods":
    if args.policy is not None or args.workspace is not None:
        from gatewayd.cli.output import log_to_stderr
        from gatewayd.embedded import Gateway

        log_to_stderr()
        return Gateway(args.policy, args.state_dir, args.session, workspace=args.workspace)
    if args.state_dir:
        raise UsageError("--state-dir goes with --policy or --workspace; a daemon keeps its own")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # A refusal says the same in one line.
    from gatewayd.client.remote import Client

    token = os.environ.get("GATEWAYD_TOKEN")
    if args.token_file:
        with open(args.token_file, encoding="utf-8-sig", errors="replace") as file:
            token = file.read()
    return Client(args.address, token, args.session, tls_ca=args.tls_ca, tls_cert=args.tls_cert, tls_key=args.tls_key)
