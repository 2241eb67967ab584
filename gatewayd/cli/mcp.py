"""`gatewayd mcp`."""

import argparse

from gatewayd.cli.connect import add_connection, connect
from gatewayd.cli.output import extra


def add_mcp(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-output-bytes", type=size, metavar="N", help="lower the cap on a reply, for a small token limit"
    )
    add_connection(parser)
    parser.set_defaults(run=_run)


def size(text: str) -> int:
    if (value := int(text)) < 16:
        raise argparse.ArgumentTypeError("must be at least 16")
    return value


def _run(args: argparse.Namespace) -> None:
    with extra("mcp"):
        from gatewayd.mcp.server import serve
    with connect(args) as gateway:
        serve(gateway, args.max_output_bytes)
