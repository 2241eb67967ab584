"""`gatewayd policy explain`, `exposure` and `replay`: a policy against real paths."""

import argparse
import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gatewayd import places
from gatewayd.audit.tools.folders import logs_in
from gatewayd.cli.audit_flags import add_filters, reading
from gatewayd.cli.output import add_json, progress, show_json, show_lines, show_table
from gatewayd.errors import SetupError
from gatewayd.policy.disk import read_file
from gatewayd.policy.layers import policy_files
from gatewayd.policy.load import default_policy, load_policy
from gatewayd.policy.match import Protected
from gatewayd.policy.policy import Policy
from gatewayd.review.explain import explain
from gatewayd.review.exposure import Exposure, exposure
from gatewayd.review.replay import Replay, replay
from gatewayd.review.trial import ALLOWED, Trial, caller_names

_EXAMPLES = 3
_COMPRESSED_EXAMPLES = 20
_FATES = {"mask": "served masked", "deny": "denied", "allow": "SERVED AS THEY ARE"}
_DEFAULT = "the built-in default, since no --policy is given"


def add_command(
    commands: Any, name: str, run: Callable[[argparse.Namespace], object], summary: str
) -> argparse.ArgumentParser:
    command: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    add_json(command)
    command.set_defaults(run=run)
    return command


def load(path: str | None, workspace: str | None, state_dir: Path | None = None) -> Policy:
    protected = Protected([state_dir or places.state_dir()])
    if path is None:
        return default_policy(workspace or ".", protected)
    return load_policy(path, read_file(path), protected, workspace=workspace)


def policies_at(given: str) -> list[str]:
    if not (paths := policy_files(given)):
        raise SetupError(f"{given} holds no policy (*.yaml)")
    return paths


def add_commands(commands: Any) -> None:
    command = add_command(commands, "explain", _explain, "show how a path resolves, and which rule decides")
    command.add_argument("path")
    _add_subject(command, "FILE")

    command = add_command(commands, "exposure", _exposure, "show what an agent could read, and any credentials in it")
    _add_subject(command, "FILE|DIR")
    command.add_argument("--fail-on-credentials", action="store_true", help="exit with 1 if a file holds one")

    command = add_command(commands, "replay", _replay, "show what a candidate policy would change in an audit log")
    command.add_argument("--policy", required=True, metavar="FILE|DIR", help="the candidate")
    command.add_argument("--workspace", metavar="DIR", help="stands in for its own")
    command.add_argument("--state-dir", metavar="DIR", type=Path, default=places.state_dir(), help="has the log")
    command.add_argument("--fail-on-change", action="store_true", help="exit with 1 if anything would change")
    add_filters(command)


def _add_subject(command: argparse.ArgumentParser, policy: str) -> None:
    command.add_argument("--policy", metavar=policy, help="default: the default policy")
    command.add_argument("--workspace", metavar="DIR", help="default: the policy's own, or else the current folder")
    command.add_argument("--caller", help="default: the policy's first")


def _explain(args: argparse.Namespace) -> None:
    found = explain(Trial(load(args.policy, args.workspace)), args.path, args.caller)
    if args.json:
        return show_json(found)
    decision = found.decision
    absent = " (does not exist)" if decision.outcome == ALLOWED and not decision.exists else ""
    rows = {
        "policy": args.policy or _DEFAULT,
        "baselines": ", ".join(found.baselines),
        "path": found.path,
        "resolves to": decision.resolved_path and decision.resolved_path + absent,
        "outcome": decision.outcome,
        "guard": found.guard,
        "rule": decision.rule,
        "defined at": found.source,
        "message": decision.message,
        "credentials": found.content and _FATES[found.content],
        "in a sandbox": found.protected and "protected: changes stay private",
        **{name: f"{cap:,}  {found.cap_sources.get(name, '')}" for name, cap in found.caps.items()},
    }
    return show_table([(f"{name}:", value) for name, value in rows.items() if value])


def _exposure(args: argparse.Namespace) -> bool:
    paths: Sequence[str | None] = policies_at(args.policy) if args.policy else [None]
    policies = [load(path, args.workspace) for path in paths]
    is_folder = bool(args.policy) and os.path.isdir(args.policy)
    if args.caller and is_folder:
        policies = [policy for policy in policies if args.caller in caller_names(policy)]
        if not policies:
            raise SetupError(f"no policy in {args.policy} has the caller {args.caller!r}")
    with progress("Scanning") as advance:
        found = {policy.path: exposure(Trial(policy), args.caller, advance) for policy in policies}
    if args.json:
        show_json(found if is_folder else found[policies[0].path])
    else:
        for number, (path, each) in enumerate(found.items()):
            show_lines(*[""] * bool(number), f"Policy: {path if args.policy else _DEFAULT}")
            _show_exposure(each)
    return bool(args.fail_on_credentials and any(each.credentials for each in found.values()))


def _show_exposure(found: Exposure) -> None:
    show_lines(f"Readable in {found.workspace}: {len(found.readable):,} (--json names them all)")
    tops = Counter(path.partition("/")[0] + "/" if "/" in path else "./" for path in found.readable)
    show_table([(f"  {count:>7,}", top) for top, count in tops.most_common(20)])
    show_lines(*(f"  and on the host: {entry}" for entry in found.host_reads), f"Not readable: {len(found.withheld):,}")
    groups = defaultdict(list)
    for each in found.withheld:
        groups[each.rule or each.reason].append(each.path)
    show_table([(f"  {len(paths):>7,}", why, _some(paths)) for why, paths in sorted(groups.items())])
    if found.compressed:
        show_lines(f"Compressed, so readable in a sandbox without being looked into: {len(found.compressed):,}")
        show_lines(f"  {_some(found.compressed, _COMPRESSED_EXAMPLES)}")
    show_lines(f"Files with credentials ({_FATES[found.content]}): {len(found.credentials):,}")
    show_table([(f"  {f.path}:{','.join(map(str, f.lines[:5]))}", ", ".join(f.rules)) for f in found.credentials])


def _some(paths: Sequence[str], most: int = _EXAMPLES) -> str:
    return ", ".join(paths[:most]) + ", ..." * (len(paths) > most)


def _replay(args: argparse.Namespace) -> bool:
    state = Path(os.path.abspath(args.state_dir))
    trials = [Trial(load(path, args.workspace, state)) for path in policies_at(args.policy)]
    archives = sorted({folder.parent / "policies" for folder in logs_in(state)})
    with reading(args, streams=False) as reader:
        found = replay(trials, reader.lines(), archives)
    if args.json:
        show_json(found)
    else:
        _show_replay(found)
    return bool(args.fail_on_change and (found.changes or found.settings))


def _show_replay(found: Replay) -> None:
    rows = [(c.requests, c.caller, c.was, c.now, c.path, c.rule) for c in found.changes]
    show_table([("REQUESTS", "CALLER", "WAS", "NOW", "PATH", "RULE"), *rows] if rows else [])
    others = f" {found.skipped:,} under other policies were left out." if found.skipped else ""
    show_lines(f"{found.changed:,} of {found.judged:,} requests would change.{others}")
    if found.uncompared:
        show_lines(f"The policy of {found.uncompared:,} is not archived, so their file caps could not be compared.")
    if found.settings:
        show_lines("These change too, in ways that the log cannot show:")
        show_table([(f"  {s.policy}", s.key, f"{json.dumps(s.was)} -> {json.dumps(s.now)}") for s in found.settings])
