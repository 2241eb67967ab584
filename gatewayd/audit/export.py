"""Records in the forms that SIEMs and spreadsheets take."""

import csv
import io
import json
import os
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from gatewayd import __version__
from gatewayd.display import printable

Record = dict[str, Any]

OCSF_VERSION = "1.6.0"
_COLUMNS = [
    "time", "log", "seq", "operation", "outcome", "reason", "rule", "caller", "auth", "session", "call_id", "path",
    "resolved_path", "host", "device", "inode", "pattern", "glob", "sha256", "lines", "ranges", "bytes", "masked",
    "entries", "matches", "state", "count", "result", "policy_name", "policy_digest",
]  # fmt: skip
_ACTIVITIES = {"read": (2, "Read"), "search": (2, "Read"), "grep": (2, "Read"), "list": (2, "Read")}
_MAPPED = {"time", "log", "seq", "v", "prev", "caller", "session", "call_id", "outcome", "reason", "policy", "sha256"}


def as_csv(records: Iterable[Record]) -> Iterator[str]:
    yield _row(_COLUMNS)
    for record in records:
        flat = record | {f"policy_{key}": value for key, value in record.get("policy", {}).items()}
        yield _row(cell(flat.get(column, "")) for column in _COLUMNS)


def _row(cells: Iterable[str]) -> str:
    csv.writer(line := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()


def cell(value: object) -> str:
    """Text that no spreadsheet takes for a formula."""
    text = printable(value) if isinstance(value, str) else json.dumps(value)
    return f"'{text}" if unicodedata.normalize("NFKC", text.lstrip()[:1]).startswith(tuple("=+-@")) else text


def as_ocsf(records: Iterable[Record]) -> Iterator[str]:
    """File System Activity events. Starts, stops and reloads are no such activity, and are left out."""
    return (json.dumps(_event(record), separators=(",", ":")) + "\n" for record in records if "outcome" in record)


def _event(record: Record) -> Record:
    granted, operation = record["outcome"] == "granted", record["operation"]
    activity, name = _ACTIVITIES.get(operation, (99, operation))
    path = record.get("resolved_path") or record.get("path", "")
    event: Record = {
        "category_uid": 1,
        "class_uid": 1001,
        "activity_id": activity,
        "activity_name": name,
        "type_uid": 100_100 + activity,
        "time": int(datetime.fromisoformat(record["time"]).timestamp() * 1000),
        "severity_id": 1 if granted else 2,
        "status_id": 1 if granted else 2,
        "action_id": 1 if granted else 2,
        "disposition_id": 1 if granted else 2,
        "metadata": {
            "version": OCSF_VERSION,
            "profiles": ["security_control"],
            "product": {"name": "gatewayd", "vendor_name": "gatewayd", "version": __version__},
            "uid": f"{record['log']}/{record['seq']}",
            "sequence": record["seq"],
            "original_time": record["time"],
        },
        "actor": {"user": {"name": record.get("caller", "unknown")}},
        "device": {"type_id": 0, "uid": record["log"]},
        "file": {"name": os.path.basename(path), "path": path, "type_id": 1 if "lines" in record else 0},
        "unmapped": {key: value for key, value in record.items() if key not in _MAPPED},
    }
    if "session" in record:
        event["actor"]["session"] = {"uid": record["session"]}
    if "call_id" in record:
        event["metadata"]["correlation_uid"] = record["call_id"]
    if "sha256" in record:
        event["file"]["hashes"] = [{"algorithm_id": 3, "value": record["sha256"]}]
    if "policy" in record:
        event["policy"] = {"name": record["policy"]["name"], "uid": record["policy"]["digest"]}
    if not granted:
        event.update(status_code=record["reason"], count=record.get("count", 1))
    return event
