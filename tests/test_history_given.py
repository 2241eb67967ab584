"""What a sandbox's repository has, and what it does not."""

import os

import pytest
from history_support import EVERYTHING, HIDDEN, SETTINGS, VALUE, Site, made_up, plain_git, project, shell  # noqa: F401

from gatewayd.history import Repository, share_identity
from gatewayd.history.git import Git


@pytest.fixture
def site(tmp_path):
    return project(tmp_path)


def test_history_has_stand_ins_and_omissions(site):
    old, binary, row = made_up(1), made_up(2), made_up(3)
    files = {"old.py": f"password={old}", "a.bin": f"\0password={binary}", "big.csv": row, 'odd\n"é\\.txt': "odd"}
    site.commit(files | {"fixtures/shown.py": "password=fixture"}, f"uses password={old}")
    site.outside(f"git tag -am password={old} v1; git tag light; git branch password={old}; git rm -q old.py")
    head = site.commit({}, "third")
    site.outside("git gc -q; git remote add origin https://example.org/repo")
    with site.sandbox() as inside:
        everything = inside(EVERYTHING)
        assert not any(secret in everything for secret in (old, binary, row, VALUE, HIDDEN, "example.org/repo"))
        assert "password=fixture" in everything and "password=GWMASK" in inside("git log -1 v1; git show v1:old.py")
        assert (
            inside("git fsck --strict; git status --porcelain; git tag; git log --format=%an")
            == "light\nv1" + "\nTest" * 3
        )
    assert site.given.tips == {"HEAD": head, "refs/heads/main": head} and not site.home.lines


def test_a_commit_with_nothing_to_hide_keeps_its_id(tmp_path):
    site = Site(tmp_path)
    head = site.commit({"a": "a"})
    assert site.run("git rev-parse HEAD") == head


def test_only_the_last_commits_are_given_but_all_are_searched_for_denied_blobs(site):
    site.outside("git branch stale; git mv .env notes; git commit -qm 2; git commit --allow-empty -qm 3")
    site.outside("git rm -q notes; git commit -qm 4")
    assert site.run("git log --format=%s; git log --format=%s stale", depth=2) == "4\n3\nfirst"
    assert HIDDEN not in site.run(EVERYTHING, depth=2)
    site.run("test ! -e .git/HEAD", depth=0)


def test_history_is_rebuilt_when_head_goes_where_it_was_cut(site):
    site.outside(
        "git commit --allow-empty -qm 2; git branch old; for n in 3 4 5; do git commit --allow-empty -qm $n; done"
    )
    site.run("true", depth=2)
    site.outside("git checkout -q old")
    assert site.run("git log --format=%s", depth=2) == "2\nfirst"


def test_a_blob_from_a_denied_path_is_given_only_while_the_view_shows_it(site):
    site.commit({"copy": f"{HIDDEN}\n", "private/empty": "", "empty": ""})
    assert site.run("git status --porcelain; git show HEAD:copy HEAD:empty") == HIDDEN


def test_checking_out_an_omitted_blob_does_not_reveal_it(site):
    site.commit({"copy": f"{HIDDEN}\n"})
    site.outside("git rm -q copy; git commit -qm gone")
    site.run("git checkout -qb old HEAD^")
    assert "copy" in site.outside("git ls-files") and "copy" in site.said
    (site.workspace / "copy").symlink_to(".env")
    assert HIDDEN not in site.run(EVERYTHING)


@pytest.mark.parametrize("tighten", ["policy", "move"])
def test_old_objects_go_and_stashes_stay_when_less_is_allowed(site, tighten):
    assert "hello" in site.run(f"echo more >> conf/settings.py; git stash -q; {EVERYTHING}")
    if tighten == "policy":
        site.rules.denied.append("app.py")
    else:
        site.outside("mkdir private; git mv app.py private/; git commit -qm moved")
    assert "hello" not in site.run(f"{EVERYTHING}; git stash pop")
    assert (site.workspace / "conf/settings.py").read_text() == SETTINGS + "more\n"


def test_later_starts_follow_the_real_repository(site):
    site.run("git config user.name Agent; touch .git/index.lock")
    site.outside(
        "git checkout -qb next; git branch -qD main; echo staged > new; git add new; touch later; git add -N later"
    )
    site.write({"app.py": "changed\n"})
    assert site.run("git branch; git status --porcelain; git add app.py; git config user.name").split("\n") == [
        "* next", " M app.py", " A later", "A  new", "Agent"
    ]  # fmt: skip


def test_a_start_with_nothing_new_scans_no_file_and_runs_few_commands(site, monkeypatch):
    site.run("true")
    commands, process = [], Git._process
    monkeypatch.setattr(Git, "_process", lambda git, *rest: commands.append(rest[0][0]) or process(git, *rest))
    with site.history() as history:
        assert history.prepare(lambda *_: pytest.fail("scanned")).tips
    assert commands == ["rev-parse", "config", "for-each-ref", "ls-files"]


def test_the_index_has_the_real_stat_data(site):
    site.outside("touch -d yesterday app.py conf/settings.py; git status")
    site.run("true")
    # The real files have the very stat data that the view shows. Read, the masked one would differ from its blob.
    status = f"git --git-dir={site.git_dir} --work-tree=. diff-files --name-only"
    assert site.outside(status) == ""
    site.write({"app.py": "jello\n"})
    assert site.outside(status) == "app.py"


def test_values_of_old_versions_are_found_but_not_stored(site):
    new = made_up(4)
    site.commit({"conf/settings.py": f"password={new}\n"})
    with site.history() as history:
        history.prepare()
        assert {held.value.decode() for held in history.held_in_history("conf/settings.py").values()} == {VALUE, new}
        assert not history.held_in_history("app.py")
    assert not any(VALUE.encode() in f.read_bytes() for f in (site.root / "trusted").rglob("*") if f.is_file())


def test_add_and_clean_spare_what_is_not_the_sandboxs_to_commit(site):
    site.commit({"big.csv": "x" * 50})
    site.outside("git init -q vendor/lib; echo x > vendor/lib/a; mkdir -p .git/info; echo '*.log' > .git/info/exclude")
    site.outside("git init -q private/unnamed")
    with site.history() as history:
        history.prepare()
        assert "unnamed" not in (site.git_dir / "info/exclude").read_text()
        history.ignore("my [own] name")
        assert "/my\\ \\[own]\\ name\n" in (site.git_dir / "info/exclude").read_text()
    assert site.run("echo x > .env; echo x > a.log; git clean -nd; git add -A; git status --porcelain") == ""


def test_a_workspace_below_the_top_has_only_its_own_files_and_the_outer_rules(tmp_path):
    site = project(tmp_path, below="apps/web")
    outer = {"../../.gitignore": "*.log\n/apps/*/build/\n/cache\n", "../../.gitattributes": "*.bat eol=crlf\n"}
    site.commit({"../../top.txt": made_up(5), **outer})
    with site.sandbox() as inside:
        assert made_up(5) not in inside(EVERYTHING) and inside("git ls-files") == "app.py\nconf/settings.py"
        assert inside("mkdir build; touch build/a a.log cache; git status --porcelain") == "?? cache"
        assert inside("git check-attr eol a.bat").endswith("crlf")


def test_an_exclude_file_in_the_workspace_is_read_as_the_view_would(site):
    site.outside("git config core.excludesFile ignored; ln -s .env ignored")
    assert HIDDEN not in site.run(EVERYTHING)


@pytest.mark.parametrize("how", ["--depth=1", "--filter=blob:none"])
def test_a_clone_that_lacks_objects_is_given_without_fetching(site, how):
    site.commit({"app.py": "second\n"})
    shell(site.root, f"git -C top config uploadpack.allowFilter true; git clone -q {how} file://{site.top} clone")
    site.workspace = site.root / "clone"
    site.outside("git config user.name T; git config user.email t@example.org")
    assert "hello" not in site.run(f"echo third > app.py; git commit -qam third; {EVERYTHING}")
    assert site.outside("git log -1 --format=%s; git status --porcelain") == "third"


def test_a_repository_that_the_sandbox_made_is_kept(tmp_path):
    site = Site(tmp_path, init=None)
    site.git_dir.mkdir(parents=True)
    site.run("git init -q; git -c user.name=A -c user.email=a@example.org commit --allow-empty -qm own")
    assert site.run("git log --format=%s") == "own"
    site.outside("git init -q")
    site.run("true")
    (kept,) = (site.root / "trusted/kept").iterdir()
    assert str(kept) in site.given.earlier.attention[0] and shell(kept / "git", "git log --format=%s") == "own"


def test_a_bare_repository_laid_out_in_the_workspace_is_not_found(tmp_path):
    shell(tmp_path, "git init -q --bare .; git config core.bare false; git config core.worktree $PWD")
    assert Repository.find(tmp_path) is None


def test_what_git_obeys_in_the_workspace_is_named(site):
    site.outside("git config core.hooksPath tools/hooks; git config include.path ../shared.config")
    assert Repository.find(site.workspace).obeyed == ("shared.config", "tools/hooks")


def test_a_second_run_is_told_why_it_has_no_history(site):
    with site.sandbox() as inside:
        inside("git commit --allow-empty -qm first-run")
        with site.history() as second:
            given = second.prepare()
            assert not given.usable and "another run" in given.why_not and not second.bring_home().lines
    assert site.outside("git log -1 --format=%s") == "first-run"


def test_a_fifo_in_the_workspace_does_not_hang_the_start(site, monkeypatch):
    monkeypatch.setattr("gatewayd.history.settings.WORKING_TREE_SECONDS", 0.3)
    os.mkfifo(site.workspace / ".gitignore")
    with site.history() as history:
        given = history.prepare()
    assert given.tips or "in time" in given.why_not


def test_the_users_identity_applies_in_repositories_made_inside(site, monkeypatch):
    theirs, home = site.root / "gitconfig", site.root / "home"
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(theirs))

    def inside(name, script):
        theirs.write_text(f"[user]\nname = {name}\nemail = me@example.org\n[credential]\nhelper = store\n")
        share_identity(home, site.rules)
        return shell(home, f"unset GIT_CONFIG_GLOBAL; export HOME={home}; {script}")

    assert inside("Old", "git init -q new; cd new; git commit --allow-empty -qm x; git log --format=%an") == "Old"
    inside("Old", "git config --global user.email own@example.org")
    assert inside("New", "git config user.name; git config user.email") == "New\nown@example.org"
    assert "credential" not in inside("New", "git config --list")
