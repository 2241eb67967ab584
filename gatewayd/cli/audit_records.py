"""`gatewayd audit query`, `export` and `report`: the commands that show records."""

import argparse
import json
import os
import sys
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from gatewayd.audit.export import as_csv, as_ocsf
from gatewayd.cli.audit_flags import add_command, add_filters, add_trust, reading, verified
from gatewayd.cli.output import add_json, extra, show, show_json, show_lines, show_table

_ROW = "{:19}  {:>7}  {:12}  {:16}  {:9}  {:17}  {}"


def add_commands(commands: Any) -> None:
    command = add_command(commands, "query", _query, "show the records that match the filters")
    add_filters(command)
    mode = command.add_mutually_exclusive_group()
    mode.add_argument("--follow", "-f", action="store_true", help="go on showing records as they are signed")
    mode.add_argument("--sql", help="run this DuckDB query on them, as the table `audit` (needs gatewayd[audit])")
    add_json(command)

    command = add_command(commands, "export", _export, "print records as OCSF events or as CSV")
    command.add_argument("--format", required=True, choices=("ocsf", "csv"))
    add_filters(command)

    command = add_command(commands, "report", _report, "write an overview as one HTML page (needs gatewayd[audit])")
    command.add_argument("--output", required=True, metavar="FILE", type=Path)
    add_trust(command)
    add_json(command)
    add_filters(command)


def _query(args: argparse.Namespace) -> None:
    with reading(args, streams=not args.sql) as reader:
        if args.sql:
            return _sql(args, reader.lines())
        if not args.json:
            show_lines(_ROW.format("TIME (UTC)", "SEQ", "CALLER", "SESSION", "OPERATION", "OUTCOME OR REASON", "PATH"))
        while True:
            lines = reader.lines()
            while batch := list(islice(lines, 1000)):
                if args.json:
                    show(b"\n".join([*batch, b""]).decode())
                else:
                    show_lines(*(_row(msgspec.json.decode(line)) for line in batch))
            if not args.follow:
                return None
            sys.stdout.flush()
            time.sleep(0.25)


def _row(record: dict[str, Any]) -> str:
    details = [record["path"]] if "path" in record else []
    details += [f"{key}={record[key]!r}" for key in ("pattern", "masked", "count", "problems") if key in record]
    details += [f"({record['rule']})"] if "reason" in record and "rule" in record else []
    details += [f"lines={record['lines']}"] if "lines" in record else []
    outcome = record.get("reason") or record.get("outcome") or record.get("result", "")
    cells = [record.get(key, "") for key in ("seq", "caller", "session", "operation")]
    return _ROW.format(*map(str, (record.get("time", "")[:19], *cells, outcome)), "  ".join(map(str, details))).rstrip()


def _sql(args: argparse.Namespace, lines: Iterable[bytes]) -> None:
    with extra("audit"):
        from gatewayd.audit.analysis import database
    with database(lines) as db:
        rows = db.execute(args.sql).fetchall()
        columns = [column[0] for column in db.description]
    if args.json:
        show("".join(json.dumps(dict(zip(columns, row, strict=True)), default=str) + "\n" for row in rows))
    else:
        show_table([columns, *rows])


def _export(args: argparse.Namespace) -> None:
    with reading(args, streams=True) as reader:
        for line in (as_ocsf if args.format == "ocsf" else as_csv)(map(msgspec.json.decode, reader.lines())):
            sys.stdout.buffer.write(line.encode())


def _report(args: argparse.Namespace) -> bool:
    with extra("audit"):
        from gatewayd.audit.report import render
    report = verified(args)
    with reading(args, streams=False) as reader:
        page = render(reader.lines(), report)
        # It names what agents read, so it is as private as the log.
        with open(args.output, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(page)
    if args.json:
        show_json({"output": str(args.output), "ok": report.ok})
    else:
        show_lines(f"Wrote {args.output}. The log {'verifies' if report.ok else 'DOES NOT VERIFY'}.")
    return not report.ok
