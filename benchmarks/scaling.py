"""Below the limits, ten times the size should cost about ten times as much, or less. Fails past fifteen."""

import sys
from itertools import count

from benchmarks import inputs
from benchmarks.rig import Rig, in_turns
from gatewayd.policy.load import load_policy
from gatewayd.policy.match import Protected


def cases(rig, gw):
    """Each makes, for a size, a function that does the work."""
    unique = count()

    def put(name, text="x\n"):
        (path := rig.work / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return name

    def folder(name, size):
        for number in range(size):
            put(f"{name}{size}/{number}.txt")
        return f"{name}{size}"

    def ignored(size):
        top = folder(f"ignored{size}-", 50)
        rules = "".join(f"**/name{n}/*.NEW\n" for n in range(size))  # Every line changes, so none is cached.
        return lambda: put(f"{top}/.gitignore", rules.replace("NEW", str(next(unique)))) and gw.list(top).entries

    def policy(size):
        path = rig.policy(f"size{size}", deny=[f"**/team{n}/*.k{n}" for n in range(size)])
        return lambda: load_policy(str(path), path.read_bytes(), Protected([]))

    def fresh(make, **arguments):
        return lambda size: lambda text=make(size): gw.read(put(f"new{next(unique)}", text), **arguments).size  # noqa: B008

    def on(method, prepare):
        return lambda size: lambda subject=prepare(size): method(subject)  # noqa: B008

    return {
        "folders in a path": (100, on(gw.read, lambda size: put("d/" * (size // 2) + "f"))),
        "bytes in a pattern": (400, lambda size: lambda: gw.read(put("f"), pattern=f"{next(unique)}" + "a" * size)),
        "reads in a batch": (25, on(gw.read_many, lambda size: [put("f")] * size)),
        "entries listed": (900, on(gw.list, lambda size: folder("list", size))),
        "files in a grep": (900, on(lambda top: gw.grep("absent", top), lambda size: folder("grep", size))),
        "patterns in a .gitignore": (400, ignored),
        "rules in a policy": (1000, policy),
        "bytes in a new file": (400_000, fresh(lambda size: inputs.source()[:size], tail=1)),
        "bytes in a searched line": (10**6, fresh(lambda size: "ab " * (size // 3), pattern="b+c", use_regex=True)),
    }


def main():
    ratios = []
    with Rig() as rig:
        for name, (size, make) in cases(rig, rig.client(rig.daemon("scaling")[1])).items():
            works = [lambda _, work=make(each): work() for each in (size, 10 * size)]  # noqa: B008
            usual, tenfold = in_turns(5, *works, check=lambda _, *answers: all(answers))
            ratios.append(tenfold / usual)
            print(f"| {name} | {size:,} | {usual:.3g} ms | {ratios[-1]:.1f} |", flush=True)
    return max(ratios) > 15


if __name__ == "__main__":
    sys.exit(main())
