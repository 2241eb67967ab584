"""Random git commands inside and outside, with kills and policy changes."""

import os
import random

import pytest
from history_support import EVERYTHING, HIDDEN, VALUE, made_up, plain_git, project  # noqa: F401

SEEDS = range(60 if os.environ.get("SOAK") else 2)
FILES = ["app.py", "conf/settings.py", "short.py", "moved.py"]
BRANCHES = ["main", "one", "two"]


def command(rng, number):
    file, branch = rng.choice(FILES), rng.choice(BRANCHES)
    return rng.choice([
        *[f"echo {number} >> {file}; git add -A; git commit -m c{number}"] * 4,
        f"sed -i '1i {number}' {file}; git add {file}",
        f"echo {number} >> {file}; git stash",
        f"git mv {file} {rng.choice(FILES)}; git commit -m c{number}",
        f"git checkout {branch} || git checkout -b {branch}",
        f"git checkout {branch} || git checkout -b {branch}",
        f"git merge {branch}",
        f"git rebase {branch} || git rebase --abort",
        f"git commit --amend -m c{number}",
        f"cp {file} copy.py; git add -A; git commit -m c{number}",
        "git checkout --detach HEAD^", "git stash pop", "git reset --hard", "git gc", f"git tag -am t t{number}",
    ])  # fmt: skip


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_shown_and_nothing_is_lost(tmp_path, seed):
    rng = random.Random(seed)
    site = project(tmp_path, below=rng.choice(["", "sub"]))
    values = [VALUE, made_up(seed, 9)]
    first = site.outside("git rev-parse HEAD")
    site.commit({"short.py": f"password={values[1]}\n"})
    omitted = {site.outside("git rev-parse HEAD:./.env")}
    made = set()
    for turn in range(5):
        with site.sandbox(killed=turn < 4 and rng.random() < 0.3) as inside:
            commands = [f"({command(rng, 10 * turn + n)}) 2>&1 || true" for n in range(6)]
            shown = inside("\n".join([*commands, EVERYTHING]))
            assert not any(secret in shown for secret in [HIDDEN, *values])
            made |= set(inside("git log --format=%s --branches --tags HEAD; git stash list --format=%s").split("\n"))
            if rng.random() < 0.3:
                site.outside(f"echo {HIDDEN}{turn} > .env; git add .env; git commit -qm outside{turn} || true")
                omitted.add(site.outside("git rev-parse :./.env"))
        if rng.random() < 0.2:
            site.rules.denied.append(f"unused{turn}")
        assert "Not all" not in "".join([*site.given.earlier.lines, *(site.home.lines if site.home else [])])

    site.outside("git fsck --strict")
    assert made <= set(site.outside("git log --all --format=%s").split("\n"))
    commits = site.outside(f"git rev-list --branches --ancestry-path ^{first}").split()
    assert set(site.outside("git rev-parse " + " ".join(f"{commit}:./.env" for commit in commits)).split()) <= omitted
    assert "GWM" not in site.outside("git log --branches -p -m")
