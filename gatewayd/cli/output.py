"""Printing results. On a terminal, an agent's or a file's text cannot move the cursor or change colours."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from gatewayd.display import printable
from gatewayd.errors import SetupError


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def show(text: str) -> None:
    sys.stdout.buffer.write(
        (printable(text, "\n\t") if sys.stdout.isatty() else text).encode(errors="backslashreplace")
    )


def show_lines(*lines: object) -> None:
    """Each as exactly one line, terminal or not."""
    show("".join(f"{printable(str(line))}\n" for line in lines))


def show_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [["" if value is None else printable(str(value)) for value in row] for row in rows]
    widths = [min(60, max(map(len, column))) for column in zip(*cells, strict=True)]
    show_lines(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def show_json(value: object) -> None:
    show(json.dumps(msgspec.to_builtins(value)) + "\n")


@contextmanager
def progress(what: str, total: int | None = None, *, hidden: bool = False) -> Iterator[Callable[[int], None]]:
    """A function that moves a bar on, if standard error is a terminal."""
    if hidden or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), *([] if total else [MofNCompleteColumn()]))
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(what, total=total)
        yield lambda step: bar.advance(task, step)


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports that need an optional extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(f"this needs {error.name}; install it with: pip install 'gatewayd[{name}]'") from None


def log_to_stderr() -> None:
    """For a gateway in this process: its warnings, and each only once, since the terminal may be an agent's."""
    import logging

    told: set[tuple[object, ...]] = set()

    def is_new(record: logging.LogRecord) -> bool:
        key = record.msg, getattr(record, "cause", None), getattr(record, "guard", None)
        new = key not in told
        told.add(key)
        return new

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("gatewayd: %(message)s: %(cause)s", defaults={"cause": "see below"}))
    handler.addFilter(is_new)
    logging.getLogger("gatewayd").handlers = [handler]
