"""What each runtime's hook event means: which files it may be about to open, and how to answer it.

A runtime rewrites a path after the hook has seen it. Every path that may come of that is judged.
"""

import os
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

Event = dict[str, Any]

_READS = {"Read", "read_file"}
_READS_MANY = {"Grep", "read_many_files", "search_file_content", "grep_search"}
_PATH_KEYS = ("file_path", "absolute_path", "notebook_path")


class Runtime(NamedTuple):
    allow: Event | None
    deny: Callable[[str], Event]
    rewrite: Callable[[str, str], list[str]]
    """From the working folder and a path as the model gave it, to what may be opened."""
    spill_folder: Callable[[Path], Path] | None = None
    """From the transcript's path, to where the runtime puts long results for the model to read."""


def _tidied(folder: str, given: str) -> list[str]:
    tidy = os.path.join(folder, os.path.expanduser(given.strip()))
    return [tidy, unicodedata.normalize("NFC", tidy), os.path.join(folder, given) if given[:1] != "~" else tidy]


def _as_gemini_rewrites(folder: str, given: str) -> list[str]:
    """Its `resolveDefensiveToolPath`, and then its `resolveToRealPath`."""
    names = [given.replace("\0", "")]
    if names[0].startswith("@"):
        names.append(names[0][1:].lstrip("/\\"))
    paths = [os.path.join(folder, name) for name in names]
    return paths + [unquote(os.path.normpath(path)) for path in paths if "%" in path] + _tidied(folder, names[0])


def _deny_claude_code(why: str) -> Event:
    decision = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": why}
    return {"hookSpecificOutput": decision}


_CURSOR = Runtime(
    {"permission": "allow"}, lambda why: {"permission": "deny", "user_message": why, "agent_message": why}, _tidied
)
RUNTIMES = {
    # Claude Code. An explicit allow would skip the user's own permission prompt.
    "PreToolUse": Runtime(None, _deny_claude_code, _tidied, lambda log: log.with_suffix("") / "tool-results"),
    "BeforeTool": Runtime(
        {},
        lambda why: {"decision": "deny", "reason": why},
        _as_gemini_rewrites,
        lambda log: log.parent.parent / "tool-outputs",
    ),
    "beforeReadFile": _CURSOR,
    "beforeTabFileRead": _CURSOR,
    "preToolUse": _CURSOR,  # What Cursor sends to a hook that it finds in Claude Code's settings.
}


def reads_many_files(event: Event) -> bool:
    return event.get("tool_name") in _READS_MANY


def paths_to_judge(runtime: Runtime, event: Event) -> list[str]:
    if _calls_gatewayd(event):
        return []
    folder = event.get("cwd") or next(iter(event.get("workspace_roots") or ()), "")
    paths = [path for given in _given_paths(event) for path in runtime.rewrite(folder, given)]
    # The gateway collapses `..` as text. The runtime may leave it to the kernel, which follows links first.
    paths += [os.path.realpath(path) for path in paths if path.startswith("/") and ".." in path.split("/")]
    return [path for path in dict.fromkeys(paths) if not _is_spilled_result(runtime, event, path)]


def _given_paths(event: Event) -> list[str]:
    if event["hook_event_name"] in ("beforeReadFile", "beforeTabFileRead"):
        attached = [each.get("file_path") or each.get("filePath") for each in event.get("attachments") or []]
        return [event["file_path"], *filter(None, attached)]
    given, reads = event["tool_input"], event["tool_name"] in _READS
    paths = [given[key] for key in (*_PATH_KEYS, *(["path"] if reads else [])) if key in given]
    if reads and not paths:
        raise KeyError("file_path")
    return paths


def _calls_gatewayd(event: Event) -> bool:
    """Gemini CLI's matchers are unanchored, so `read_file` also catches our own tool, which judges for itself."""
    return os.path.basename((event.get("mcp_context") or {}).get("command") or "") == "gatewayd"


def _is_spilled_result(runtime: Runtime, event: Event, path: str) -> bool:
    """Whether it is output that the model would have been shown if it were shorter, and no link to anything else."""
    if not (runtime.spill_folder and event.get("transcript_path")) or ".." in path.split("/"):
        return False
    file, folder = Path(path).resolve(), runtime.spill_folder(Path(event["transcript_path"]).resolve())
    return file.is_relative_to(folder) and file.is_file() and file.stat().st_nlink == 1
