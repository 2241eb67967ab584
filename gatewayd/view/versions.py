"""What the sandbox may see of a real file, and what it must not lose (promises 8 and 9).

A file as it came from outside is scanned. From then on, for as long as only the sandbox changes it, nothing new can
be secret in it: so what it wrote reads back as written, and costs no scan. That it is still the same file is known from
its digest or, for a large file that is written in scattered places, such as a database, from those of its pages.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from msgspec import Struct, field

from gatewayd import limits
from gatewayd.access.authorize import Grant
from gatewayd.access.content import Content, holds_credential, stamp_of
from gatewayd.access.shared import Stamp
from gatewayd.access.target import Target
from gatewayd.cache import Cache
from gatewayd.errors import Changed
from gatewayd.fs import changes
from gatewayd.fs.node import Node
from gatewayd.secrets.finding import Finding, merged
from gatewayd.secrets.restore import Span
from gatewayd.secrets.standins import StandIns
from gatewayd.view.pages import Pages
from gatewayd.view.tree import Tree

QUICK_BYTES = 64 * limits.KIB
"""Work on no more than this is done without stepping aside."""
SMALL_BYTES = 128 * limits.KIB
"""A file of up to this size is always known by its digest."""
_UNKNOWN = (-1, 0, 0)
_STEP = 4 * limits.MIB


class Version(Struct, eq=False):
    stamp: Stamp
    sha: "hashlib._Hash | None"
    spans: Sequence[Span] = ()
    """What is hidden."""
    findings: Sequence[Finding] = ()
    """The same as the scan found it, until the original has been kept."""
    rules: Sequence[str] = ()
    readable: bool = True
    written: bool = False
    new: bool = False
    """The sandbox made the file."""
    tail: bytes = b""
    """The end of the latest write, since a stand-in may arrive in two."""
    unsettled_until: int = 0
    """Up to this offset, a write may complete a stand-in."""
    pages: Pages = field(default_factory=Pages)
    """They stand in for `sha` when there is none."""


class Versions:
    def __init__(self, tree: Tree, stand_ins: StandIns) -> None:
        self._tree = tree
        self.stand_ins = stand_ins
        self.forget()

    def forget(self) -> None:
        self._known = Cache[Version](limits.WRITTEN_FILES)

    def of(self, stat: os.stat_result) -> Version | None:
        """What is known of a file, unless it has changed outside."""
        version = self._known.get((stat.st_dev, stat.st_ino))
        return version if version and version.stamp == stamp_of(stat) else None

    def outdated(self, stat: os.stat_result) -> bool:
        """Whether the file was known, and has changed outside since."""
        return self._known.get((stat.st_dev, stat.st_ino)) is not None and self.of(stat) is None

    def is_new(self, stat: os.stat_result) -> bool:
        return (version := self.of(stat)) is not None and version.new

    def put(self, stat: os.stat_result, version: Version) -> Version:
        version.stamp = stamp_of(stat)
        weight = 1 + len(version.spans) + len(version.pages) // 16
        self._known.put((stat.st_dev, stat.st_ino), version, min(weight, limits.WRITTEN_FILES))
        return version

    def wrote(self, node: Node, version: Version, size: int) -> None:
        """After a change that should have left the file with this size. If it has another, we were not alone."""
        version.written = True
        if (now := node.stat_now()).st_size == size and (version.sha or size > SMALL_BYTES):
            self.put(now, version)
        else:
            version.stamp = _UNKNOWN

    def verified(self, node: Node, version: Version) -> bytes:
        """All of a file, as it is on disk."""
        if not version.sha:
            return self.around(node, version, 0, node.stat.st_size)[1]
        data = b"".join(changes.pieces(node))
        if hashlib.sha256(data).digest() != version.sha.digest():
            self.drop(node.stat)
            raise Changed
        return data

    def around(self, node: Node, version: Version, start: int, end: int) -> tuple[int, bytes]:
        """The pages of a range, verified, and where they start. From now on the file is known by its pages."""
        try:
            node.open()
        except PermissionError:
            with self.keeping_track(node), changes.readable(node):
                node.open()
        try:
            if known := version.sha:
                pages, sha, at = Pages(), hashlib.sha256(), 0
                with self.undisturbed(node):
                    for piece in changes.pieces(node):
                        sha.update(piece)
                        pages.note(at, piece)
                        at += len(piece)
                if sha.digest() != known.digest():
                    raise Changed
                version.sha, version.pages = None, pages
            return version.pages.around(node, start, end)
        except Changed:
            self.drop(node.stat)
            raise

    def drop(self, stat: os.stat_result) -> None:
        self._known.drop((stat.st_dev, stat.st_ino))

    def emptied(self, stat: os.stat_result, *, new: bool) -> None:
        if not stat.st_size:
            self.put(stat, Version(stamp_of(stat), hashlib.sha256(), written=True, new=new))

    @contextmanager
    def keeping_track(self, node: Node) -> Iterator[None]:
        """Around a change that moves a file's times and leaves its bytes."""
        version = self.of(node.stat_now())
        yield
        node.stat = node.stat_now()
        if version and version.stamp[0] == node.stat.st_size and node.stat.st_nlink:
            self.put(node.stat, version)

    def aside(self, node: Node) -> AbstractContextManager[None]:
        return self._tree.turns.aside() if node.stat.st_size > QUICK_BYTES else nullcontext()

    @contextmanager
    def undisturbed(self, node: Node) -> Iterator[None]:
        """Around slow work for a change. Raises `Changed` unless the file is then still what and where it was."""
        with self.aside(node):
            yield
        self._tree.turns.wait_to_change()
        if stamp_of(node.confirm()) != stamp_of(node.stat):
            raise Changed

    def target(self, node: Node, grant: Grant) -> Target:
        """Through the same open as any read. The node stays the caller's."""
        if node.stat.st_nlink > 1 and (grant.shared_links or not self._tree.links.foreign(node)):
            grant = Grant(grant._replace(hard_links=True))
        return Target(self._tree.asker, grant.shown, node.again(), grant, ())

    def hidden_in(self, content: Content) -> tuple[list[Finding], list[Span]]:
        found: list[Finding] = []
        for start in range(0, content.end if content.rules else 0, _STEP):
            found += content.findings(start, min(start + _STEP, content.end))
            if len(found) > limits.VIEW_FINDINGS:
                raise holds_credential()
        found = merged(found)
        stand_ins = self.stand_ins.of(found, content.bytes.read)
        return found, [Span(each.start, each.end, stand_in) for each, stand_in in zip(found, stand_ins, strict=True)]

    def scanned(self, node: Node, grant: Grant) -> Version:
        """The whole file as it would be judged at a path with this grant."""
        version = Version(stamp_of(node.stat), None)
        with self.undisturbed(node):
            if grant.content != "allow":
                whole = grant._replace(content="allow", max_file_bytes=node.stat.st_size, hard_links=True)
                with Target(self._tree.asker, grant.shown, node.again(), Grant(whole), ()) as target:
                    content = target.content(binary=True, advise=False)
                    version.findings, version.spans = self.hidden_in(content)
                    version.rules = content.rules
                    version.readable = not (content.rules and (content.binary or grant.content == "deny"))
            version.sha = hashlib.sha256()
            for piece in changes.pieces(node):
                version.sha.update(piece)
        return version

    def before_change(self, node: Node, grant: Grant) -> Version:
        """If this has to scan, it also confirms that the file is still where it was."""
        if known := self.of(node.stat):
            return known
        with changes.readable(node):
            version = self.scanned(node, grant)
        return self.put(node.stat, version)


def overlaid(data: bytes, offset: int, spans: Sequence[Span]) -> bytes:
    """`data`, which stands at `offset` in its file, with the stand-ins in place."""
    if not spans:
        return data
    shown, limit = bytearray(data), offset + len(data)
    for start, end, stand_in in spans:
        if end > offset and start < limit:
            first, last = max(start, offset), min(end, limit)
            shown[first - offset : last - offset] = stand_in[first - start : last - start]
    return bytes(shown)
