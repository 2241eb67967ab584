"""`gatewayd policy`: the commands, and those of them that deal with policy files."""

import argparse
import json
import os
import re
import sys
from pathlib import Path

from gatewayd import places, review
from gatewayd.cli import policy_trials
from gatewayd.cli.output import add_json, show, show_json, show_lines
from gatewayd.cli.policy_trials import add_command, load, policies_at
from gatewayd.display import printable
from gatewayd.errors import PolicyError, Problem, SetupError
from gatewayd.policy.callers import Callers
from gatewayd.policy.plugins import refuse_inside
from gatewayd.policy.schema import PolicyFile
from gatewayd.review.cases import junit, run_cases
from gatewayd.review.lint import warnings
from gatewayd.review.trial import Trial


def add_policy(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    command = add_command(commands, "init", _init, "write a commented starter policy for a workspace")
    command.add_argument("--workspace", metavar="DIR", default=".", help="default: the current folder")
    command.add_argument("--output", metavar="FILE", type=Path, help="default: ~/.config/gatewayd/FOLDER.yaml")

    command = add_command(commands, "check", _check, "report every error, and rules that can have no effect")
    _add_files(command)
    command.add_argument("--strict", action="store_true", help="fail on warnings too")

    command = add_command(commands, "test", _test, "run the cases in NAME.test.yaml against NAME.yaml")
    _add_files(command)
    command.add_argument("--junit", metavar="FILE", type=Path, help="also write the results as JUnit XML")

    policy_trials.add_commands(commands)

    command = commands.add_parser("schema", help="print a JSON Schema of policies, for editors")
    add_json(command)
    command.set_defaults(run=_schema)


def _add_files(command: argparse.ArgumentParser) -> None:
    given = command.add_mutually_exclusive_group(required=True)
    given.add_argument("files", nargs="*", default=[], metavar="FILE|DIR", help="policies, or folders of them")
    given.add_argument("--policy", metavar="FILE|DIR", help="the same, spelled as for `serve`")
    command.add_argument("--workspace", metavar="DIR", help="stands in for the policies' own, as in CI")


def _init(args: argparse.Namespace) -> None:
    workspace = os.path.abspath(args.workspace)
    if not os.path.isdir(workspace):
        raise SetupError(f"the workspace {workspace} is not a folder")
    path = args.output or places.config_dir() / f"{os.path.basename(workspace).lstrip('.') or 'policy'}.yaml"
    try:
        refuse_inside([str(path)], [os.path.realpath(workspace)])
    except ValueError as error:
        raise SetupError(f"{error} with --output") from None
    if path.exists():
        raise SetupError(f"{path} exists; edit it, or choose another --output")
    starter = Path(review.__file__).with_name("starter.yaml").read_text()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(starter.replace("WORKSPACE", json.dumps(workspace, ensure_ascii=False)))
    if args.json:
        show_json({"policy": str(path)})
    else:
        show_lines(f"Wrote {path}", f"Serve it with: gatewayd serve --policy {path}")


def _check(args: argparse.Namespace) -> bool:
    errors: list[Problem] = []
    doubts: list[Problem] = []
    for given in args.files or [args.policy]:
        policies = []
        for path in policies_at(given):
            try:
                policies.append(load(path, args.workspace))
                doubts += warnings(policies[-1])
            except PolicyError as error:
                errors += error.problems
        try:
            Callers(policies, vet_files=not args.workspace)
        except PolicyError as error:
            errors += error.problems
    failed = bool(errors or (args.strict and doubts))
    if args.json:
        show_json({"errors": [each._asdict() for each in errors], "warnings": [each._asdict() for each in doubts]})
    else:
        for problem in sorted(errors + [doubt._replace(message=f"warning: {doubt.message}") for doubt in doubts]):
            print(printable(str(problem)), file=sys.stderr)
        show_lines(f"{'FAILED' if failed else 'OK'}: errors: {len(errors)}, warnings: {len(doubts)}")
    return failed


def _test(args: argparse.Namespace) -> bool:
    results = []
    for path in [path for given in args.files or [args.policy] for path in policies_at(given)]:
        policy = re.sub(r"\.test(?=\.ya?ml$)", "", path)
        stem, extension = os.path.splitext(policy)
        if not os.path.exists(cases := f"{stem}.test{extension}"):
            raise SetupError(f"{cases} is missing. It holds, for example: cases: [{{path: .env, expect: denied}}]")
        results += list(run_cases(cases, Trial(load(policy, args.workspace))))
    failed = [result for result in results if result.failure]
    if args.junit:
        args.junit.write_bytes(junit(results))
    if args.json:
        show_json(results)
    else:
        show_lines(*(f"{result.file}:{result.line}: {result.name}: {result.failure}" for result in failed))
        show_lines(f"{len(results) - len(failed)} passed, {len(failed)} failed")
    return bool(failed)


def _schema(_: argparse.Namespace) -> None:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **PolicyFile.model_json_schema()}
    show(json.dumps(schema, indent=2) + "\n")
