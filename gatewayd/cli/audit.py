"""`gatewayd audit`: the commands, and those of them that deal with signatures."""

import argparse
from pathlib import Path

import msgspec

from gatewayd.audit.notes import KEY_FILE, Signer
from gatewayd.audit.tools import proofs
from gatewayd.audit.tools.prune import prune
from gatewayd.audit.tools.rotate import rotate_key
from gatewayd.cli import audit_records, audit_trace
from gatewayd.cli.audit_flags import add_command, add_trust, kept_text, pinned_keys, segment_count, verified, warn, when
from gatewayd.cli.output import add_json, progress, show, show_json, show_lines
from gatewayd.errors import SetupError, UsageError


def add_audit(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    command = add_command(commands, "verify", _verify, "check that the log is what was signed")
    add_trust(command)
    command.add_argument("--proof", metavar="FILE", type=Path, help="check this proof instead, with --key alone")
    add_json(command)

    audit_records.add_commands(commands)
    audit_trace.add_commands(commands)

    command = add_command(commands, "checkpoint", _checkpoint, "print each log's signed head, to keep elsewhere")
    command.add_argument("--public-key", action="store_true", help="print the verifier key instead")
    command.add_argument("--log", metavar="ID", help="only this log")
    add_json(command)

    command = add_command(commands, "prove", _prove, "print proof, as JSON, that one record is in the log")
    command.add_argument("seq", type=int, help="the record's number")
    command.add_argument("--log", metavar="ID", help="needed if there are several")
    add_json(command)

    command = add_command(commands, "prune", _prune, "remove old records, leaving a signed trace")
    command.add_argument("--before", required=True, type=when, metavar="WHEN", help="an age (90d) or a date")
    command.add_argument(
        "--signing-key", action="append", metavar="FILE", type=Path, help="each that a daemon is given"
    )
    command.add_argument("--dry-run", action="store_true", help="only say what would go")
    add_json(command)

    command = add_command(commands, "rotate-key", _rotate_key, "hand the logs over to a new signing key")
    command.add_argument("--signing-key", metavar="FILE", type=Path, help="the key in use, if the daemon is given one")
    command.add_argument("--new-key", metavar="FILE", type=Path, help="the key to go on with; made if it is not there")
    add_json(command)


def _verify(args: argparse.Namespace) -> bool:
    if args.proof:
        return _verify_proof(args)
    report = verified(args)
    if args.json:
        show_json(report)
        return not report.ok
    tails = any(log.unsigned_bytes for log in report.logs)
    show_lines(
        *(log.summary() for log in report.logs),
        *(f"DAMAGE: {problem}" for problem in report.problems),
        "FAILED" if not report.ok else "OK up to the unsigned tail" if tails else "OK",
        *(f"Not established: {doubt}." for doubt in report.not_established if report.ok),
    )
    return not report.ok


def _verify_proof(args: argparse.Namespace) -> bool:
    if not (keys := pinned_keys(args)):
        raise UsageError("a proof means nothing without the signer's --key")
    try:
        proof = msgspec.json.decode(kept_text(args.proof), type=proofs.Proof)
        head = proof.check(keys)
    except (ValueError, msgspec.MsgspecError) as error:
        raise SetupError(f"{args.proof} proves nothing: {error}") from None
    if args.json:
        show_json({"ok": True, "log": head.log, "seq": proof.index, "record": proof.record})
    else:
        show_lines(proof.record, f"OK: this is record {proof.index} of {head.size} in log {head.log}")
    return False


def _checkpoint(args: argparse.Namespace) -> None:
    heads = [
        {
            "log": each.header.log,
            "size": each.head.size,
            "key": each.header.key,
            "note": each.header.checkpoint(each.head),
        }
        for each in proofs.latest(args.state_dir, args.log)
        if each.header and each.head
    ]
    if args.json:
        show_json(heads)
    elif args.public_key:
        show_lines(*dict.fromkeys(head["key"] for head in heads))
    else:
        show("\n".join(str(head["note"]) for head in heads))


def _prove(args: argparse.Namespace) -> None:
    logs = proofs.latest(args.state_dir, args.log)
    if len(names := sorted({each.header.log for each in logs if each.header})) > 1:
        raise SetupError(f"there are several logs; choose one with --log: {', '.join(names)}")
    show_json(proofs.prove(logs[0], args.seq))


def _prune(args: argparse.Namespace) -> bool:
    files = args.signing_key or []
    if (own := args.state_dir / KEY_FILE).exists() or not files:
        files.append(own)
    signers = [Signer.load(path, create=False) for path in files]
    with progress("Verifying", segment_count(args)) as advance:
        done = list(prune(args.state_dir, args.before, signers, dry_run=args.dry_run, advance=advance))
    problems = [f"log {each.log}: {each.problem}" for each in done if each.problem]
    if args.json:
        show_json({"removed": {each.log: each.records for each in done}, "dry_run": args.dry_run, "problems": problems})
    else:
        verb = "would remove" if args.dry_run else "removed"
        show_lines(*(f"log {each.log}: {verb} {each.records:,} records" for each in done))
    for problem in problems:
        warn(problem)
    return bool(problems)


def _rotate_key(args: argparse.Namespace) -> None:
    if args.signing_key and not args.new_key:
        raise UsageError("--signing-key is never overwritten, so name a file for its successor with --new-key")
    old, new = rotate_key(args.state_dir, args.signing_key, args.new_key)
    if args.json:
        show_json({"old_key": old, "new_key": new})
    else:
        show_lines(f"Retired {old}", f"Now signing with {new}")
        if args.signing_key:
            show_lines(f"Move {args.new_key} over {args.signing_key}, or restart the daemon with it as --signing-key.")
