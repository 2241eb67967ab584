"""Records in the forms that SIEMs and spreadsheets take."""

import csv
import io
import json
import os
import shlex
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from gatewayd import __version__
from gatewayd.audit.tools.columns import COLUMNS
from gatewayd.display import printable

Record = dict[str, Any]

OCSF_VERSION = "1.6.0"
# Spreadsheets may count on these places, so any other field comes after them.
_FIRST_COLUMNS = [
    "time", "log", "seq", "operation", "outcome", "reason", "rule", "caller", "auth", "session", "call_id", "path",
    "resolved_path", "host", "device", "inode", "pattern", "glob", "sha256", "lines", "ranges", "bytes", "masked",
    "entries", "matches", "state", "count", "result", "policy_name", "policy_digest",
]  # fmt: skip
_COLUMNS = list(dict.fromkeys([*_FIRST_COLUMNS, "policy_baselines", *(name for name in COLUMNS if name != "policy")]))
_FILE_ACTIVITIES = {
    **dict.fromkeys(("read", "read_image", "search", "grep", "list"), (2, "Read")),
    "write": (3, "Update"),
    "remove": (4, "Delete"),
    "move": (5, "Rename"),
}
_PROCESS_ACTIVITIES = {"run": (1, "Launch"), "exit": (2, "Terminate")}
_MAPPED = {
    "time", "log", "seq", "v", "prev", "caller", "session", "call_id", "outcome", "reason", "policy", "sha256",
    "client", "to", "command", "status",
}  # fmt: skip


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
    """File System Activity events, and Process Activity for runs. The gateway's own events are neither."""
    for record in records:
        if record["operation"] in _PROCESS_ACTIVITIES:
            yield json.dumps(_process_event(record), separators=(",", ":")) + "\n"
        elif "outcome" in record:
            yield json.dumps(_file_event(record), separators=(",", ":")) + "\n"


def _file_event(record: Record) -> Record:
    event = _event(record, 1001, *_FILE_ACTIVITIES.get(record["operation"], (99, record["operation"])))
    event["file"] = _file(record.get("resolved_path") or record.get("path", ""), record)
    if "sha256" in record:
        event["file"]["hashes"] = [{"algorithm_id": 3, "value": record["sha256"]}]
    if "to" in record:
        event["file_result"] = _file(record["to"], record)
    return event


def _file(path: str, record: Record) -> Record:
    regular = "lines" in record or "bytes" in record
    return {"name": os.path.basename(path), "path": path, "type_id": 1 if regular else 0}


def _process_event(record: Record) -> Record:
    event = _event(record, 1007, *_PROCESS_ACTIVITIES[record["operation"]])
    event["process"] = {"uid": record.get("session") or event["metadata"]["uid"]}
    if "command" in record:
        event["process"]["cmd_line"] = shlex.join(record["command"])
    if "status" in record:
        event["exit_code"] = record["status"]
    return event


def _event(record: Record, class_uid: int, activity: int, name: str) -> Record:
    granted = record.get("outcome") != "refused"
    event: Record = {
        "category_uid": 1,
        "class_uid": class_uid,
        "activity_id": activity,
        "activity_name": name,
        "type_uid": 100 * class_uid + activity,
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
        "unmapped": {key: value for key, value in record.items() if key not in _MAPPED},
    }
    if "session" in record:
        event["actor"]["session"] = {"uid": record["session"]}
    if "call_id" in record:
        event["metadata"]["correlation_uid"] = record["call_id"]
    if "client" in record:
        event["actor"]["app_name"] = record["client"]
    if "policy" in record:
        event["policy"] = {"name": record["policy"]["name"], "uid": record["policy"]["digest"]}
        if "baselines" in record["policy"]:
            event["unmapped"]["baselines"] = record["policy"]["baselines"]
    if not granted:
        event.update(status_code=record.get("reason", ""), count=record.get("count", 1))
    return event
