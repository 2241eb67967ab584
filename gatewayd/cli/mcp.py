"""`gatewayd mcp`."""

import argparse

from gatewayd.cli.connect import add_connection, connect
from gatewayd.mcp.budget import DEFAULT
from gatewayd.mcp.server import serve


def add_mcp(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-output-bytes",
        type=size,
        metavar="N",
        help=f"the text in one reply (default: {DEFAULT.bytes}, or less for a client that is known to cut sooner)",
    )
    add_connection(parser)
    parser.set_defaults(run=_run)


def size(text: str) -> int:
    if (value := int(text)) < 16:
        raise argparse.ArgumentTypeError("must be at least 16")
    return value


def _run(args: argparse.Namespace) -> None:
    serve(lambda: connect(args), args.max_output_bytes)
