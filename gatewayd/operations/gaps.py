"""What the answer of a `list` or a `grep` lacks, and how to get it. What is denied is never mentioned (promise 2)."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from gatewayd.access.walk import Visit, Walk
from gatewayd.deadline import Deadline
from gatewayd.display import quoted
from gatewayd.errors import Reason, Refused
from gatewayd.operations.notices import count

_NAMED = 3
HARD_LINKS = "Files with several hard links are left out. The operator can set allow_hard_links."


def few(paths: Sequence[str]) -> str:
    return ", ".join(map(quoted, paths[:_NAMED])) + (" and more" if paths[_NAMED:] else "")


def how_to_go_on(after: str | None) -> str:
    return f"Continue with after={after!r}, or narrow the request." if after else "Narrow the path or the glob."


class Gaps:
    def __init__(self) -> None:
        self.truncation: str | None = None
        self.notices: list[str] = []
        self.out_of_time = False

    def mention(self, notice: str | None, truncation: str | None = None) -> None:
        self.truncation = self.truncation or truncation
        if notice and notice not in self.notices:
            self.notices.append(notice)

    @contextmanager
    def walking(self, walk: Walk, deadline: Deadline) -> Iterator[Iterator[Visit]]:
        """End a walk a little before the deadline, so that what it has found can still be recorded and sent."""
        with deadline.shortened(0.9), closing(walk.visits()) as visits:
            try:
                yield visits
            except Refused as refusal:
                if refusal.reason is not Reason.DEADLINE_EXCEEDED:
                    raise
                self.out_of_time = True
        deadline.check()
        if walk.passed_over:
            folders = count(walk.passed_over, "folder")
            self.mention(f"{folders} could not be walked: too deep, unreadable or changing.", "entry_limit")
        if walk.left_ignored:
            # `build/` is likelier to be missed than `.cache/` or `__pycache__/`.
            ignored = sorted(walk.left_ignored, key=lambda path: path.startswith(".") or "__pycache__" in path)
            self.mention(f"Left out because git ignores them: {few(ignored)}. ignored=true includes them.")

    def stopped(self, notice: str, truncation: str) -> None:
        """Why the answer ends where it does. It comes before all else that is missing."""
        self.truncation = truncation
        self.notices.insert(0, notice)

    def mention_links(self, links: Sequence[str]) -> None:
        if links:
            self.mention(f"Links are not followed: {few(links)}. Give what one leads to as `path`.")
