"""Warnings for rules that load, but cannot do what their author meant."""

import os
from collections.abc import Iterator

from gatewayd.errors import Problem
from gatewayd.fs.paths import beneath, join
from gatewayd.policy import globs
from gatewayd.policy.builtin import built_in_secrets
from gatewayd.policy.policy import Policy
from gatewayd.policy.roots import expand_home
from gatewayd.policy.yamlfile import Place

Warnings = Iterator[tuple[Place, str]]


def warnings(policy: Policy) -> list[Problem]:
    found = (*_denies(policy), *_exceptions(policy), *_host_reads(policy), *_caps(policy))
    return sorted({Problem(policy.file.name, policy.file.line(*place), text) for place, text in found})


def _literal(policy: Policy, pattern: str) -> tuple[str, bool]:
    """The place in the workspace where a pattern's wildcards start, and whether it has none."""
    if pattern.startswith(("/", "~/")) or "{" in pattern:
        return policy.roots.workspace, False
    head, rest = globs.split_literal(f"/{pattern.removeprefix('./')}")
    return join(policy.roots.workspace, head.strip("/")), not rest


def _denies(policy: Policy) -> Warnings:
    seen: dict[str, int] = {}
    everything = policy.verdict(policy.roots.workspace).denied_by
    for number, deny in enumerate(policy.spec.deny):
        place, pattern = ("deny", number), deny.path
        path, whole = _literal(policy, pattern)
        if everything and everything.name == f"deny:{pattern}":
            yield place, f"{pattern!r} denies the whole workspace"
        if (first := seen.get(pattern.casefold())) is not None:
            yield place, f"{pattern!r} is already denied, without exception, on line {policy.file.line('deny', first)}"
        if not deny.excepted:
            seen.setdefault(pattern.casefold(), number)
        if ", " in pattern and "{" not in pattern:
            yield place, f"{pattern!r} is one pattern; give each its own '- ' line"
        if whole and os.path.islink(path) and not policy.verdict(os.path.realpath(path)).denied_by:
            yield place, f"{pattern!r} is a link, and its target stays readable; write '/{pattern.removeprefix('./')}'"
        if not globs.floats(pattern) and not os.path.lexists(path):
            yield place, f"{pattern!r} counts from the workspace's top, which has no {policy.roots.shown(path)!r} now"


def _exceptions(policy: Policy) -> Warnings:
    for number, deny in enumerate(policy.spec.deny):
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
    for index, pattern in enumerate(policy.spec.secrets.excepted):
        path, whole = _literal(policy, pattern)
        if whole and (rule := policy.verdict(path).denied_by):
            yield ("secrets", "except", index), f"{pattern!r} is still denied by {rule.name}"
        elif whole and not (pattern.endswith("/") or os.path.isdir(path) or secret(policy.roots.subjects(path))):
            yield ("secrets", "except", index), f"{pattern!r} is not a built-in secret path, so this lifts nothing"


def _host_reads(policy: Policy) -> Warnings:
    roots = policy.roots
    for number, entry in enumerate(policy.spec.host_reads):
        for pattern in globs.spellings(entry):
            path = roots.respell(globs.split_literal(expand_home(pattern))[0])
            if roots.relative(path) is not None:
                yield ("host_reads", number), f"{entry!r} is inside the workspace, so it adds nothing"
            elif policy.seals(path) and (rule := policy.verdict(path).denied_by):
                yield ("host_reads", number), f"{entry!r} is denied by {rule.name}, and a deny wins"
            elif not os.path.exists(path):
                yield ("host_reads", number), f"{path} does not exist on this host"


def _caps(policy: Policy) -> Warnings:
    limits = policy.spec.limits
    for pattern, cap in limits.max_file_bytes_for.items():
        if cap >= limits.max_file_bytes:
            yield ("limits", "max_file_bytes_for", pattern), f"the cap for {pattern!r} cannot raise max_file_bytes"
