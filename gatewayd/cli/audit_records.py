"""`gatewayd audit query`, `export` and `report`: the commands that show records."""

import argparse
import json
import os
import shlex
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from gatewayd.audit.tools.export import as_csv, as_ocsf
from gatewayd.audit.tools.folders import logs_in
from gatewayd.cli.audit_flags import add_command, add_filters, add_trust, reading, verified
from gatewayd.cli.output import add_json, extra, show, show_json, show_lines, show_table

_ROW = "{:19}  {:>{seq_width}}  {:12}  {:16}  {:11}  {:17}  {}"
_DETAILS = (
    "pattern", "lines", "via", "masked", "unmasked", "count", "status", "user", "client", "on_behalf_of", "listener",
    "peer", "token_fingerprint", "problems", "new_key", "pruned_log", "records",
)  # fmt: skip
_SQL_ROWS = 10_000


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
        several = len(logs_in(args.state_dir)) > 1
        titles = "TIME (UTC)", "LOG/SEQ" if several else "SEQ", "CALLER", "SESSION", "OPERATION", "OUTCOME OR REASON"
        heading = [] if args.json else [_ROW.format(*titles, "PATH", seq_width=24 if several else 7)]
        while True:
            for line in reader.lines():
                if args.json:
                    sys.stdout.buffer.write(line + b"\n")
                else:
                    show_lines(*heading, _row(msgspec.json.decode(line), several=several))
                    heading = []
            if heading:
                pruned = not args.follow and any(reader.gaps())
                show_lines(*(["Nothing that remains matches; some of that period was pruned."] if pruned else heading))
                heading = []
            if not args.follow:
                return None
            sys.stdout.flush()
            time.sleep(0.25)
            several = several or len(logs_in(args.state_dir)) > 1


def _row(record: dict[str, Any], *, several: bool) -> str:
    details = [record["path"]] if "path" in record else []
    details += [f"-> {record['to']}"] if "to" in record else []
    details += [shlex.join(record["command"])] if "command" in record else []
    details += [f"({record['rule']})"] if "reason" in record and "rule" in record else []
    details += [f"{key}={record[key]!r}" for key in _DETAILS if key in record]
    number = f"{record.get('log')}/{record['seq']:<7}" if several else record["seq"]
    outcome = record.get("reason") or record.get("outcome") or record.get("result", "")
    cells = [record.get("time", "")[:19], number, *(record.get(key, "") for key in ("caller", "session", "operation"))]
    return _ROW.format(*map(str, cells), str(outcome), "  ".join(map(str, details)), seq_width=7).rstrip()


def _sql(args: argparse.Namespace, lines: Iterable[bytes]) -> None:
    with extra("audit"):
        from gatewayd.audit.tools.analysis import database
    with database(lines) as db:
        columns = [column[0] for column in db.execute(args.sql).description]
        heading = [columns]
        while (rows := db.fetchmany(_SQL_ROWS)) or heading:
            if args.json:
                show("".join(json.dumps(dict(zip(columns, row, strict=True)), default=str) + "\n" for row in rows))
            else:
                show_table([*heading, *rows])
            heading = []


def _export(args: argparse.Namespace) -> None:
    with reading(args, streams=True) as reader:
        for line in (as_ocsf if args.format == "ocsf" else as_csv)(map(msgspec.json.decode, reader.lines())):
            sys.stdout.buffer.write(line.encode())


def _report(args: argparse.Namespace) -> bool:
    with extra("audit"):
        from gatewayd.audit.tools.report import render
    report = verified(args)
    with reading(args, streams=False) as reader:
        page = render(reader.lines(), report, list(reader.gaps()))
        # It names what agents read, so it is as private as the log.
        with open(args.output, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(page)
    if args.json:
        show_json({"output": str(args.output), "ok": report.ok})
    else:
        show_lines(f"Wrote {args.output}. The log {'verifies' if report.ok else 'DOES NOT VERIFY'}.")
    return not report.ok
