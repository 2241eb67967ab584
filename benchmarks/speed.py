"""Prints the table of docs/performance.md, and on standard error how its rows stand against their goals.

Name some groups to run only those. A full run redraws the chart.
"""

import sys
from pathlib import Path

from benchmarks import audit, floor, history, large, small, tools, view
from benchmarks.chart import chart
from benchmarks.rig import HEADER, Rig, Row, process_status

GROUPS = [
    small.reads, small.just_written, small.other_text, small.batches, small.crowd, small.decisions, small.rules,
    small.embedded, small.mcp, small.commands, large.windows, large.ten_times_the_size, large.searches, large.fairness,
    large.trees, tools.images, tools.edits, tools.mask, tools.trace, audit.million_records, view.view, history.history,
]  # fmt: skip


class Run(Rig):
    def __init__(self):
        super().__init__()
        self.process, self.address = self.daemon("main")
        self.gw = self.client(self.address)
        self.floor_address = f"unix:{self.top}/floor.sock"
        self.module("floor", self.floor_address, self.top / "floor.log")
        self.floor = floor.caller(self.floor_address)


def measure(groups):
    with Run() as run:
        for group in groups:
            yield from group(run)
        yield Row("the daemon's peak memory", process_status(run.process.pid, "VmHWM"), goal=200, unit="MiB")


if __name__ == "__main__":
    by_name = {group.__name__: group for group in GROUPS}
    if unknown := set(sys.argv[1:]) - by_name.keys():
        sys.exit(f"no group {unknown.pop()}; there are: {' '.join(by_name)}")
    print(HEADER)
    rows = []
    for row in measure([by_name[name] for name in sys.argv[1:]] or GROUPS):
        print(row, flush=True)
        rows.append(row)
    print(*(row.verdict() for row in rows if row.goal), sep="\n", file=sys.stderr)
    if not sys.argv[1:]:
        Path("docs/performance.svg").write_text(chart(rows))
