"""From a path as typed to a file that may be read (promises 1 and 2).

The name is judged before the disk is touched, and every other spelling before anything is said about
what was found. So a refusal for a denied or outside path does not depend on whether the file exists.
"""

import os
from collections.abc import Callable, Sequence
from stat import S_ISDIR, S_ISLNK, S_ISREG
from typing import NamedTuple, TypeVar

from gatewayd import limits
from gatewayd.core.call import Call, Record
from gatewayd.display import printable, quoted
from gatewayd.errors import Changed, Reason, Refused, invalid
from gatewayd.fs.folders import look_alikes
from gatewayd.fs.node import Absence, Node, Nowhere
from gatewayd.fs.paths import beneath, collapse, join, parse
from gatewayd.fs.resolve import resolve
from gatewayd.guard import GuardRequest
from gatewayd.policy.match import Protected, Rule
from gatewayd.policy.policy import Verdict
from gatewayd.text.decode import Encoding
from gatewayd.text.document import Document
from gatewayd.text.scanner import kind_of

T = TypeVar("T")

ATTEMPTS = 4


class Place(NamedTuple):
    """What a path led to, with every guard's consent. Use it in a `with`."""

    text: str
    found: Node | Nowhere
    verdict: Verdict
    cap: int
    spellings: Sequence[str] = ()
    """The other absolute paths by which it was reached."""

    def __enter__(self) -> "Place":
        return self

    def __exit__(self, *_: object) -> None:
        self.found.close()


def find(call: Call, text: str, record: Record) -> Place:
    """Resolve and judge a path, and note in `record` what it led to. The file need not exist."""
    roots = call.policy.roots
    path = parse(text)
    if path[0] == "/":
        typed = roots.respell(path)
    elif path == ".." or path.startswith("../"):
        raise outside(text)
    else:
        typed = path = join(roots.workspace, "" if path == "." else path)
    record["resolved_path"] = typed
    verdict = _judge(call, text, typed)
    spellings = [path] if verdict.host and path != typed else []
    if spellings and (rule := call.policy.verdict(path).denied_by):
        raise denied(text, rule)
    assert verdict.root is not None
    found = resolve(verdict.root, beneath(verdict.root, typed) or "", roots.respell)
    try:
        cap = verdict.max_file_bytes
        if found.trail:
            spellings += found.trail
            record["resolved_path"] = found.path
            verdicts = [_judge(call, text, spelling) for spelling in (*found.trail, found.path)]
            verdict, cap = verdicts[-1], min(cap, *(each.max_file_bytes for each in verdicts))
            # The plug-ins hear of the first spelling below, unless the path leads nowhere that they could be told of.
            escaped = isinstance(found, Nowhere) and found.why is Absence.ESCAPED
            for spelling in dict.fromkeys(found.trail[0 if escaped else 1 :] if call.policy.plugins else ()):
                if spelling != roots.workspace:
                    ask_plugins(call, text, spelling, spelling, verdict)
        if isinstance(found, Node):
            note_file(record, found)
        elif found.why is Absence.ESCAPED:
            del record["resolved_path"]
            raise outside(text)
        if verdict.host:
            record["host"] = True
        if len(found.path) * 4 >= limits.PATH_BYTES and len(found.path.encode()) >= limits.PATH_BYTES:
            raise invalid(f"The path is {limits.PATH_BYTES:,} bytes or longer once it is made absolute.")
        if call.policy.plugins and found.path != roots.workspace:
            cap = min(cap, ask_plugins(call, text, path if verdict.host else typed, found.path, verdict))
        record["rule"] = verdict.allowed_by
        return Place(text, found, verdict, cap, spellings)
    except BaseException:
        found.close()
        raise


def _judge(call: Call, text: str, path: str) -> Verdict:
    verdict = call.policy.verdict(path)
    if verdict.root is None and verdict.denied_by is not Protected.RULE:
        raise outside(text)
    if verdict.denied_by:
        raise denied(text, verdict.denied_by)
    return verdict


def ask_plugins(call: Call, text: str, path: str, resolved: str, verdict: Verdict) -> int:
    """The smallest cap that the plug-in guards set. Any of them may deny."""
    request = GuardRequest(call.caller.name, call.session, path, resolved, verdict.host)
    cap = verdict.max_file_bytes
    for plugin in call.policy.plugins:
        decision = plugin.check(request)
        call.deadline.check()
        if not decision.allowed:
            raise denied(text, plugin.rule._replace(reason=decision.message))
        if decision.max_file_bytes is not None:
            cap = min(cap, decision.max_file_bytes)
    return cap


def note_file(record: Record, node: Node) -> None:
    record["resolved_path"], record["device"], record["inode"] = node.path, node.stat.st_dev, node.stat.st_ino


def admit(call: Call, place: Place, *, folder: bool = False, advise: bool = True) -> Node | None:
    """The regular file at a place (or the folder, if that will do), or None if nothing is there."""
    found = place.found
    if isinstance(found, Nowhere):
        if found.why is Absence.LOOP:
            raise Refused(Reason.SYMLINK, f"{quoted(place.text)} leads through a loop of symbolic links.")
        if found.why is Absence.FORBIDDEN:
            raise forbidden(place.text)
        return None
    mode = found.stat.st_mode
    if S_ISREG(mode):
        if found.stat.st_nlink > 1 and not place.verdict.hard_links:
            raise Refused(
                Reason.HARD_LINK,
                f"{quoted(place.text)} has several hard links, so it could be a secret under another name. "
                "The operator can cover it with allow_hard_links.",
            )
        return found
    if S_ISLNK(mode):
        target = _link_target(call, found, place.verdict, folder) if advise else None
        advice = f"Ask for its target, {quoted(target)}." if target else "Links are not followed."
        raise Refused(Reason.SYMLINK, f"{quoted(place.text)} is a symbolic link. {advice}")
    if folder and S_ISDIR(mode):
        return found
    what = "a folder. List it instead" if S_ISDIR(mode) else "a pipe, socket or device. Only regular files are read"
    raise Refused(Reason.NOT_REGULAR, f"{quoted(place.text)} is {what}.")


def open_document(
    call: Call, place: Place, node: Node, encoding: Encoding, *, afresh: bool = False, secrets: str = ""
) -> Document:
    """Release nothing from it before `document.finish(node.confirm())` has passed."""
    try:
        node.open()
    except PermissionError:
        raise forbidden(place.text) from None
    secrets = secrets or call.policy.spec.secrets.content
    return Document(
        call.library, node.read, node.stat, call.deadline, encoding, place.cap, secrets, kind_of(node.path), afresh
    )


def persist(call: Call, text: str, use: Callable[[Place], T]) -> T:
    """Find a path and use it, from the start again if the file or its place changes meanwhile."""
    record = call.record
    record["path"] = text
    for _ in range(ATTEMPTS):
        call.deadline.check()
        try:
            with find(call, text, record) as place:
                return use(place)
        except Changed:
            for field in ("device", "inode"):
                record.pop(field, None)
    raise Refused(Reason.CHANGED, f"{quoted(text)} kept changing while it was read. Try again.")


def outside(text: str) -> Refused:
    return Refused(Reason.OUTSIDE_WORKSPACE, f"{quoted(text)} leads outside the workspace. Ask for a path inside it.")


def denied(text: str, rule: Rule) -> Refused:
    why = f": {printable(rule.reason[:300]).rstrip('.')}" if rule.reason else ""
    message = f"{quoted(text)} is denied by the rule {quoted(rule.name)}{why}. Go on without it, or ask the user."
    return Refused(Reason.DENIED, message, rule.name[:256])


def forbidden(text: str) -> Refused:
    return denied(text, Rule("file-permissions", "the gateway's own user may not read it"))


def not_found(call: Call, place: Place) -> Refused:
    folder, name = os.path.split(place.found.path)
    root = place.verdict.root or folder
    near: list[str] = []
    if (rest := beneath(root, folder)) is not None:
        others = look_alikes(resolve(root, rest, call.policy.roots.respell), name)
        near = [shown for other in others if (shown := _readable(call, join(folder, other)))]
    advice = f"Did you mean {' or '.join(map(quoted, near[:3]))}?" if near else "List the folder to see what does."
    return Refused(Reason.NOT_FOUND, f"{quoted(place.text)} does not exist. {advice}")


def _link_target(call: Call, link: Node, verdict: Verdict, folder: bool) -> str | None:
    target = call.policy.roots.respell(collapse(os.path.join(os.path.dirname(link.path), link.link_target())))
    return _readable(call, target, folder) if verdict.root and beneath(verdict.root, target) is not None else None


def _readable(call: Call, path: str, folder: bool = False) -> str | None:
    """The path as results give it, if the caller could read it."""
    try:
        with find(call, path, {}) as place:
            return place.verdict.shown if admit(call, place, folder=folder, advise=False) else None
    except Refused:
        return None
