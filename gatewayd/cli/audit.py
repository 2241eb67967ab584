"""`gatewayd audit`: the commands, and those of them that deal with signatures."""

import argparse
import os
from pathlib import Path

import msgspec

from gatewayd.audit import proofs
from gatewayd.audit.notes import KEY_FILE, Signer
from gatewayd.audit.prune import prune
from gatewayd.cli import audit_records
from gatewayd.cli.audit_flags import add_command, add_trust, kept_text, pinned_keys, verified, when
from gatewayd.cli.output import add_json, show, show_json, show_lines
from gatewayd.errors import SetupError, UsageError


def add_audit(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    command = add_command(commands, "verify", _verify, "check that the log is what was signed")
    add_trust(command)
    command.add_argument("--proof", metavar="FILE", type=Path, help="check this proof instead, with --key alone")
    add_json(command)

    audit_records.add_commands(commands)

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
    command.add_argument("--signing-key", metavar="FILE", type=Path, help="if the daemon is given one")
    command.add_argument("--dry-run", action="store_true", help="only say what would go")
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
        {"log": each.header.log, "size": each.head.size, "key": each.header.key, "note": each.checkpoint()}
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


def _prune(args: argparse.Namespace) -> None:
    key = args.signing_key or args.state_dir / KEY_FILE
    signer = Signer.load(key, create=False)
    report = verified(args)
    if not report.ok:
        raise SetupError(f"the log does not verify, and pruning could hide why: {report.problems[0]}")
    if any(os.stat(log.folder).st_uid != os.geteuid() for log in report.logs):
        raise SetupError("run this as the log's owner, who must be able to read the note that it leaves")
    removed = {log.log: prune(log, args.before, signer, dry_run=args.dry_run) for log in report.logs if log.log}
    if args.json:
        show_json({"removed": removed, "dry_run": args.dry_run})
    else:
        verb = "would remove" if args.dry_run else "removed"
        show_lines(*(f"log {log}: {verb} {count:,} records" for log, count in removed.items()))
