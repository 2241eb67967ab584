"""Warnings for rules that load, but cannot do what their author meant."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime

from gatewayd.errors import Problem
from gatewayd.fs.paths import beneath, join
from gatewayd.policy import globs
from gatewayd.policy.builtin import built_in_secrets
from gatewayd.policy.disk import beside
from gatewayd.policy.policy import Policy
from gatewayd.policy.roots import expand_home
from gatewayd.policy.schema import PolicyFile
from gatewayd.policy.slips import also_meant
from gatewayd.policy.yamlfile import Place

Warnings = Iterator[tuple[Place, str]]


def warnings(policy: Policy) -> list[Problem]:
    """For the policy's own file. A baseline serves many workspaces, so its rules may well be idle in this one."""
    checks = _denies, _exceptions, _host_reads, _caps, _values_from, _sandbox, _tokens
    found = [warning for check in checks for warning in check(policy)]
    return sorted({Problem(policy.path, policy.layers[-1].file.line(*place), text) for place, text in found})


def _own(policy: Policy) -> PolicyFile:
    return policy.layers[-1].spec


def _literal(policy: Policy, pattern: str) -> tuple[str, bool]:
    """The place in the workspace where a pattern's wildcards start, and whether it has none."""
    if pattern.startswith(("/", "~/")) or "{" in pattern:
        return policy.roots.workspace, False
    head, rest = globs.split_literal(f"/{pattern.removeprefix('./')}")
    return join(policy.roots.workspace, head.strip("/")), not rest


def _denies(policy: Policy) -> Warnings:
    seen: dict[str, int] = {}
    everything = policy.verdict(policy.roots.workspace).denied_by
    for number, deny in enumerate(_own(policy).deny):
        place, pattern = ("deny", number), deny.path
        path, whole = _literal(policy, pattern)
        if everything and everything.name == f"deny:{pattern}":
            yield place, f"{pattern!r} denies the whole workspace"
        if (first := seen.get(pattern.casefold())) is not None:
            line = policy.layers[-1].file.line("deny", first)
            yield place, f"{pattern!r} is already denied, without exception, on line {line}"
        if not deny.excepted:
            seen.setdefault(pattern.casefold(), number)
        if meant := also_meant(pattern, spans_lines=place in policy.layers[-1].file.spanning):
            also = " and ".join(map(repr, meant))
            yield place, f"{pattern!r} is taken to deny {also} too; give each its own '- ' line, or write '\\,'"
            continue
        if whole and os.path.islink(path) and not policy.verdict(os.path.realpath(path)).denied_by:
            yield place, f"{pattern!r} is a link, and its target stays readable; write '/{pattern.removeprefix('./')}'"
        if not globs.floats(pattern) and not os.path.lexists(path):
            yield place, f"{pattern!r} counts from the workspace's top, which has no {policy.roots.shown(path)!r} now"


def _exceptions(policy: Policy) -> Warnings:
    for number, deny in enumerate(_own(policy).deny):
        top = policy.roots.workspace if globs.floats(deny.path) else _literal(policy, deny.path)[0]
        for index, pattern in enumerate(deny.excepted):
            place = ("deny", number, "except", index)
            path, whole = _literal(policy, pattern)
            apart = (
                beneath(top.casefold(), path.casefold()) is None and beneath(path.casefold(), top.casefold()) is None
            )
            if apart and not globs.floats(pattern):
                yield place, f"{pattern!r} is not under {deny.path!r}; an exception counts from the workspace's top too"
            elif whole and (rule := policy.verdict(path).denied_by):
                yield place, f"{pattern!r} is still denied by {rule.name}; an exception lifts only its own rule"
    secret = built_in_secrets().first
    for index, pattern in enumerate(_own(policy).secrets.excepted):
        path, whole = _literal(policy, pattern)
        if whole and (rule := policy.verdict(path).denied_by):
            yield ("secrets", "except", index), f"{pattern!r} is still denied by {rule.name}"
        elif whole and not (pattern.endswith("/") or os.path.isdir(path) or secret(policy.roots.subjects(path))):
            yield ("secrets", "except", index), f"{pattern!r} is not a built-in secret path, so this lifts nothing"


def _host_reads(policy: Policy) -> Warnings:
    roots = policy.roots
    for number, entry in enumerate(_own(policy).host_reads):
        for pattern in globs.spellings(entry):
            path = roots.respell(globs.split_literal(expand_home(pattern))[0])
            if roots.relative(path) is not None:
                yield ("host_reads", number), f"{entry!r} is inside the workspace, so it adds nothing"
            elif policy.seals(path) and (rule := policy.verdict(path).denied_by):
                yield ("host_reads", number), f"{entry!r} is denied by {rule.name}, and a deny wins"
            elif not os.path.exists(path):
                yield ("host_reads", number), f"{path} does not exist on this host"


def _caps(policy: Policy) -> Warnings:
    limits = _own(policy).limits
    for pattern, cap in limits.max_file_bytes_for.items():
        if cap >= policy.spec.limits.max_file_bytes:
            yield ("limits", "max_file_bytes_for", pattern), f"the cap for {pattern!r} cannot raise max_file_bytes"


def _values_from(policy: Policy) -> Warnings:
    for number, pattern in enumerate(_own(policy).secrets.values_from):
        path = policy.roots.respell(globs.split_literal(expand_home(pattern))[0])
        if pattern.startswith(("/", "~/")) and policy.roots.relative(path) is None and os.path.isfile(path):
            yield ("secrets", "values_from", number), f"{path} is outside the workspace, so its values are not read"


def _sandbox(policy: Policy) -> Warnings:
    sandbox = _own(policy).sandbox
    for number, tool in enumerate(sandbox.tools):
        if not os.path.exists(path := beside(policy.path, tool)):
            yield ("sandbox", "tools", number), f"{path} does not exist on this host"
    for number, pattern in enumerate(sandbox.unprotect):
        path, whole = _literal(policy, pattern)
        if whole and policy.protects(path):
            yield ("sandbox", "unprotect", number), f"{pattern!r} stays protected; this lifts only built-in names"


def _tokens(policy: Policy) -> Warnings:
    for number, caller in enumerate(_own(policy).callers):
        if not (caller.socket or caller.certificate or caller.token_sha256):
            yield ("callers", number), f"{caller.name!r} has no token, so it cannot call"
        for index, token in enumerate(caller.token_sha256):
            if token.expires and token.expires <= datetime.now(UTC):
                yield ("callers", number, "token_sha256", index), f"this token of {caller.name!r} has expired"
