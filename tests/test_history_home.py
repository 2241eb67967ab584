"""Commits, stashes and the index coming home."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from history_support import EVERYTHING, HIDDEN, SETTINGS, VALUE, Site, made_up, plain_git, project, shell  # noqa: F401

from gatewayd.history.git import Git

EDIT = "sed -i s/8000/9000/ conf/settings.py"
EDITED = SETTINGS.replace("8000", "9000").rstrip()


@pytest.fixture
def site(tmp_path):
    return project(tmp_path)


def typed(site):
    return re.search("To use it: (.*)", site.said)[1]


@pytest.mark.parametrize("options", [{}, {"below": "a/b"}, {"init": "--object-format=sha256"}])
def test_commits_come_home_with_values_and_omitted_files(tmp_path, options):
    site = project(tmp_path, **options)
    parent = site.commit({str(site.top / "top.txt"): "top"})
    inner = site.run(f"""{EDIT}; git stash -q; git stash pop -q; git checkout -qb fix; git commit -qam port
        git mv conf/settings.py a.py; git commit -qm move; git mv a.py b.py; git commit -qm again
        echo staged > new; git add new; git rev-parse HEAD""")
    assert site.home.lines == ["3 commits came home to the new branch fix.", "HEAD is now at fix."]
    assert site.outside("git branch --show-current; git rev-parse HEAD~3") == f"fix\n{parent}"
    assert site.outside("git show HEAD^:./a.py") == site.outside("git show HEAD:./b.py") == EDITED
    assert site.outside("git show HEAD:./.env HEAD:top.txt") == f"{HIDDEN}\ntop"
    assert site.outside("git fsck --strict --no-dangling; git status --short") == "A  new"
    assert "gatewayd" in site.outside("git reflog -1 fix") and not site.aside()
    assert site.run("git status --short; git rev-parse HEAD") == f"A  new\n{inner}"


def test_an_unborn_branch_gets_its_first_commit(tmp_path):
    site = Site(tmp_path)
    site.write({"settings.py": SETTINGS})
    site.run("git add -A; git commit -qm first")
    assert site.outside("git status --short; git show main:settings.py") == SETTINGS.rstrip()


def test_a_detached_head_follows(site):
    site.outside("git checkout -q --detach")
    site.run(f"{EDIT}; git commit -qam detached")
    assert site.outside("git status --short; git log -1 --format=%s%d") == "detached (HEAD)"


def test_a_linked_worktree_moves_only_its_own_branch(site):
    main = site.outside("git worktree add -q ../linked -b side; git rev-parse main")
    site.workspace = site.root / "linked"
    site.run(f"{EDIT}; git commit -qam work; git branch -f main")
    assert site.outside("git status --short; git log -1 --format=%s; git rev-parse main") == f"work\n{main}"
    assert "another worktree" in site.said


def test_a_submodule_stays_as_it_is(site):
    site.outside("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib")
    assert site.run(f"git status --short; {EDIT}; git add -A; git commit -qm work") == ""
    assert site.outside("git status --short; git diff --name-only HEAD^") == "conf/settings.py"


def test_a_merge_takes_what_the_other_side_changed_unseen(site):
    site.commit({"short.py": "password=aaaaaa\n\n\n\nx = 1\n"})
    site.outside("git checkout -qb side")
    changed = {".env": "new\n", ".vscode/a": "a", "short.py": "password=bbbbbb\n\n\n\nx = 1\ny = 1\n"}
    side = site.commit(changed)
    site.outside("git checkout -q main")
    site.run("sed -i '1a z = 1' short.py; git commit -qam z; git merge -q side")
    assert site.outside("git rev-parse HEAD^2; git show HEAD:.env HEAD:.vscode/a") == f"{side}\nnew\na"
    assert site.outside("git show HEAD:short.py").split() == "password=bbbbbb z = 1 x = 1 y = 1".split()  # noqa: SIM905
    assert ".env" in site.said and (site.workspace / ".env").read_text() == f"{HIDDEN}\n"


def test_a_merge_with_a_conflict_that_the_sandbox_cannot_see_is_set_aside(site):
    site.outside("git checkout -qb side; echo a > .env; git commit -qam a; git checkout -q main")
    head = site.commit({".env": "b\n"})
    site.run("git merge -q side")
    assert "two changes to .env" in site.said and site.outside("git rev-parse HEAD") == head


@pytest.mark.parametrize(
    ("rewrite", "depth", "subjects"),
    [
        ("echo x > x; git add x; git commit -q --amend -m amended", 500, "amended first"),
        ("echo x > x; git add x; git commit -q --amend -m amended", 1, "amended first"),
        (
            "git switch -qc new HEAD^; git commit --allow-empty -qm under; git rebase -q new main",
            500,
            "both under first",
        ),
    ],
)
def test_a_rewritten_commit_keeps_what_the_sandbox_could_not_see(tmp_path, rewrite, depth, subjects):
    site = project(tmp_path, below="sub")
    site.write({".env": "changed\n", "../top.txt": "top\n", "app.py": "changed\n"})
    site.outside("git add -A; git commit -qm both --date=yesterday")
    site.run(rewrite, depth=depth)
    assert "rewritten" in site.said
    site.outside(typed(site))
    assert site.outside("git status --short; git log --format=%s").split() == subjects.split()


def test_short_values_keep_their_lines_and_their_versions(site):
    site.commit({"a.py": "password=aaaaaa\npassword=bbbbbb\n", "b.py": "password=cccccc\n"})
    site.write({"b.py": "password=dddddd\n"})
    site.run("sed -i 1d a.py; echo x >> b.py; git commit -qa -m one")
    assert site.outside("git show HEAD:a.py HEAD:b.py; cat b.py").split() == [
        "password=bbbbbb", "password=cccccc", "x", "password=dddddd", "x"
    ]  # fmt: skip
    site.commit({"a.py": "password=aaaaaa\npassword=bbbbbb\n"})
    site.outside("sed -i 1d a.py")
    site.run("git commit -qam two")
    assert site.outside("git show HEAD:a.py") == "password=bbbbbb"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo x > .env; git add -f .env", ".env, which is denied"),
        ("mkdir .vscode; echo x > .vscode/a; git add -A", "which is protected"),
        ("echo x > a.enc; git rm -q .gitattributes; git add -A", "which has a filter"),
        ("cp conf/settings.py public.py; git add -A", "stand-in in public.py"),
        ("mkdir fixtures; git mv conf/settings.py fixtures/", "stand-in in fixtures/settings.py"),
        ("sed -i s/password/x/ conf/settings.py; git add -A", "stand-in in conf/settings.py"),
        ("cp short.py public.py; git add -A", "stand-in in public.py"),
        ("git add -f big.csv", "as far as its cap"),
        ("echo x > private; git add -A", "replaces private/rows"),
        ("echo x > a.bin; git add -f a.bin", "replaces a.bin"),
        ("git reset -q --soft HEAD^", "rewritten"),
    ],
)
def test_what_needs_a_look_is_set_aside(site, script, reason):
    files = {
        ".gitattributes": "*.enc filter=crypt\n",
        "big.csv": "x" * 50,
        "private/rows": "r",
        "a.bin": "\0password=a",
    }
    head = site.commit(files | {"short.py": "password=abcde"})
    site.run(f"{script}; git commit -qm inside")
    (ref,) = site.aside()
    assert reason in site.said and site.outside("git rev-parse HEAD; git diff --cached") == head
    assert f"+{SETTINGS.splitlines()[1]}" not in site.outside(f"git show --no-renames {ref}")
    assert VALUE not in site.run(f"{EVERYTHING}; git reset -q --soft {ref}; git commit --allow-empty -qm on-top")
    assert site.outside("git rev-parse HEAD") == head and reason in site.said


@pytest.mark.parametrize(
    "meanwhile",
    [
        "git commit --allow-empty -qm outside",
        "echo x > x; git add x",
        "git checkout -qb other",
        "touch .git/MERGE_HEAD",
    ],
)
def test_what_the_user_does_meanwhile_is_left_alone(site, meanwhile):
    state = "git for-each-ref refs/heads; git symbolic-ref HEAD; git ls-files -s"
    with site.sandbox() as inside:
        inside(f"{EDIT}; git commit -qam inside; echo y > y; git add y")
        before = site.outside(f"{meanwhile}; {state}")
    assert site.outside(state) == before and len(site.aside()) == 2
    assert (
        site.outside(f"rm -f .git/MERGE_HEAD; {{ {typed(site)}; }} > /dev/null; git show main:conf/settings.py")
        == EDITED
    )


def test_a_conflict_outside_is_left_for_the_user_to_settle(site):
    site.outside("echo a > app.py; git stash -q; echo b > app.py; git commit -qam b; git stash pop || true")
    site.run("echo c > app.py; git commit -qam settled")
    assert site.outside("git status --short") == "UU app.py" and "under way outside" in site.said


def test_a_refresh_of_the_index_is_no_change(site):
    with site.sandbox() as inside:
        inside("git commit --allow-empty -qm inside")
        site.outside("touch -d yesterday app.py; git status")
    assert site.home.lines == ["1 commit came home to main."]


def test_what_the_user_staged_out_of_sight_stays_staged(site):
    site.outside("echo more >> .env; git add .env")
    site.run(f"{EDIT}; git commit -qam work")
    assert site.outside("git status --short; git diff --name-only HEAD^ HEAD") == "M  .env\nconf/settings.py"


def test_stashes_and_tags_are_set_aside_once_and_stay_inside(site):
    site.run(f"{EDIT}; echo new > new; git stash -qu; echo x > app.py; git stash -q; git tag -am note v1")
    assert len(site.aside()) == 3 and site.outside(f"{typed(site)}; git describe") == "v1"
    assert VALUE in site.outside("git log -p -m --glob=refs/gatewayd")
    assert site.run("git stash pop -q; git stash pop -q; git stash list; cat new app.py") == "new\nx"
    assert not site.home.lines


def test_an_unfinished_merge_goes_on_in_the_next_run(site):
    site.run("""git checkout -qb side; echo a > app.py; git commit -qam a
        git checkout -q main; echo b > app.py; git commit -qam b; git merge side || true""")
    assert "unfinished" in site.said and site.outside("git log --format=%s") == "first"
    site.run("echo c > app.py; git commit -qam merged")
    assert site.outside("git status --short; git rev-list --count main; git log -1 --format=%s") == "4\nmerged"


def test_an_unfinished_merge_is_told_even_if_nothing_was_committed(site):
    site.outside("git checkout -qb side; echo a > app.py; git commit -qam a; git checkout -q main")
    site.commit({"app.py": "b\n"})
    site.run("git merge side || true")
    assert "unfinished" in site.home.attention[0]


def test_a_switch_names_the_files_that_could_not_follow(site):
    def version(number):
        short, long = made_up(number, 7), made_up(number)
        files = {"short.py": f"password={short}", "long.py": f"password={long}", ".vscode/tasks.json": ""}
        site.commit({name: f"{text}\n# {number}\n" for name, text in files.items()})

    version(1)
    version(2)
    site.run("git checkout -qb old HEAD^")
    assert site.home.arrived == ["Made the new branch old.", "HEAD is now at old."]
    assert site.home.attention == [
        "The files on disk may not match the new HEAD in .vscode/tasks.json, short.py. See: git diff"
    ]


def fill_the_disk(root, folder):
    site = project(root)
    with site.sandbox() as inside:
        inside("git commit --allow-empty -qm inside")
        shell(folder, "cat /dev/zero > ballast || true")
    assert site.said == "The next run will bring the sandbox's commits home: the disk is full; free some space."
    (folder / "ballast").unlink()
    assert site.run("git log --format=%s") == site.outside("git log --format=%s") == "inside\nfirst"
    assert not (root / "trusted/kept").exists()


@pytest.mark.parametrize("full", ["top/.git", "."])
def test_commits_wait_while_the_disk_is_full(tmp_path, full):
    folder = tmp_path / full
    code = f"""from test_history_home import *
fill_the_disk(Path({str(tmp_path)!r}), Path({str(folder)!r}))"""
    script = 'mkdir -p "$0"; mount -t tmpfs -o size=4m none "$0"; exec "$@"'
    subprocess.run(
        ["unshare", "-rm", "sh", "-ec", script, folder, sys.executable, "-c", code],
        cwd=Path(__file__).parent,
        check=True,
    )


def test_a_commit_that_only_a_reflog_has_outlives_a_rebuild(site):
    lost = site.run(
        "git checkout -q --detach; git commit --allow-empty -qm x; git rev-parse HEAD; git checkout -q main"
    )
    site.rules.denied.append("other")
    site.run("true")
    (kept,) = (site.root / "trusted/kept").iterdir()
    assert shell(kept / "git", f"git log -1 --format=%s {lost}") == "x" and site.given.earlier.attention


def test_the_next_run_finishes_after_a_kill_even_under_another_policy(site):
    site.run(f"{EDIT}; git commit -qam saved", killed=True)
    with site.history(read_only=True) as history:
        assert "interrupted" in history.prepare().why_not
    site.rules.denied.append("app.py")
    assert "hello" not in site.run(EVERYTHING) and site.given.earlier.lines == ["1 commit came home to main."]
    assert site.outside("git status --short; git show HEAD:conf/settings.py") == EDITED


@pytest.mark.parametrize("command", ["fast-import", "update-index", "symbolic-ref"])
def test_a_kill_while_commits_come_home_loses_nothing(site, monkeypatch, command):
    process = Git._process

    def dying(git, arguments, *rest):
        if arguments[0] == command:
            raise KeyboardInterrupt
        return process(git, arguments, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), site.sandbox() as inside:
        inside(f"{EDIT}; git commit -qam one; git checkout -qb fix; echo x > x; git add x; git commit -qm two")
        patch.setattr(Git, "_process", dying)
    (site.top / ".git/index.lock").write_text("gatewayd is bringing commits home\n")
    site.run("true")
    assert site.outside("git status --short; git log --format=%s%d -2") == "two (HEAD -> fix)\none (main)"


def test_an_index_that_git_holds_is_left_alone(site, monkeypatch):
    monkeypatch.setattr("gatewayd.history.landing.LOCK_SECONDS", 0)
    with site.sandbox() as inside:
        inside("git commit --allow-empty -qm inside")
        (site.top / ".git/index.lock").touch()
    assert "holds the index" in site.said and site.aside() and (site.top / ".git/index.lock").exists()


def test_a_read_only_run_has_history_after_a_killed_one_that_did_nothing(site):
    site.run("git status", killed=True)
    assert site.run("git log --format=%s", read_only=True) == "first"
    site.run("echo x > x; git add x", killed=True)
    with site.history(read_only=True) as history:
        assert "interrupted" in history.prepare().why_not


def test_nothing_comes_home_from_a_read_only_run(site):
    site.run("git commit --allow-empty -qm inside; git branch new", read_only=True)
    assert site.run("git log --all --format=%s") == site.outside("git log --all --format=%s") == "first"


def test_the_real_hooks_monitor_and_filters_do_not_run(site):
    ran = site.root / "ran"
    site.commit({".gitattributes": "app.py filter=f\n", "script": f"#!/bin/sh\ntouch {ran}\n"})
    site.outside("""chmod +x script; mkdir .git/hooks; cp script .git/hooks/reference-transaction
        touch -d tomorrow app.py; git add app.py; cp script .git/hooks/post-index-change
        git config core.fsmonitor ./script; git config filter.f.clean ./script""")
    site.run(f"{EDIT}; git commit -qm work conf")
    assert site.home.arrived and not ran.exists()


def test_commits_that_differ_only_in_what_is_omitted_stay_apart(site):
    same_time = "export GIT_AUTHOR_DATE='1 +0000' GIT_COMMITTER_DATE='1 +0000'".replace("'1", "'@1")
    site.outside(f"{same_time}; for b in a b; do git checkout -qb $b main; echo $b > .env; git commit -qam x; done")
    site.run(
        "git checkout -q a; git commit --allow-empty -qm on-a; git checkout -q b; git commit --allow-empty -qm on-b"
    )
    assert site.outside("git show a:.env b:.env") == "a\nb" and not site.aside()


def test_many_runs_do_not_pile_up_packs(site, monkeypatch):
    monkeypatch.setattr("gatewayd.history.lifecycle._MOST_PACKS", 3)
    for number in range(3):
        site.run(f"echo {made_up(number)} > app.py; git commit -qam {number}; git gc -q")
    assert site.run("git fsck --no-dangling; git rev-list --count HEAD") == "4"
    assert len(list(site.git_dir.glob("objects/pack/*.keep"))) <= 3
