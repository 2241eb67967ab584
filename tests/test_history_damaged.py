"""A private repository may hold anything. None of it is run, followed or believed."""

import zlib

import pytest
from history_support import EVERYTHING, HIDDEN, VALUE, plain_git, project, shell  # noqa: F401

GOOD = "git checkout -qb good; echo good > good; git add good; git commit -qm good"


@pytest.fixture
def site(tmp_path):
    return project(tmp_path)


def tree_with(name, oid, mode="100644"):
    """A script that points the branch `bad` at a commit whose tree git would not have made."""
    raw = "".join(f"\\{byte:03o}" for byte in bytes.fromhex(oid))
    return f"""tree=$(printf '{mode} {name}\\000{raw}' | git hash-object -t tree -w --stdin --literally)
        git commit-tree -p main -m bad $tree > .git/refs/heads/bad"""


def check_only_the_good_branch_came(site):
    assert site.outside("git fsck --strict --no-dangling; git branch --format='%(refname:short)'") == "good\nmain"
    assert not site.aside() and "Not all" in site.said and len(list((site.root / "trusted/kept").iterdir())) == 1
    everything = site.run(f"git fsck; {EVERYTHING}")
    assert "good" in everything and HIDDEN not in everything and VALUE not in everything


@pytest.mark.parametrize("name", [".git", ".."])
def test_a_tree_with_a_dangerous_name_stays_out(site, name):
    site.run(f"{GOOD}; {tree_with(name, site.outside('git rev-parse HEAD:app.py'))}")
    check_only_the_good_branch_came(site)


@pytest.mark.parametrize("how", ["named", "alternates", "forged", "ref"])
def test_knowing_the_id_of_an_omitted_object_does_not_fetch_it(site, how):
    oid = site.outside("git rev-parse HEAD:.env")
    with site.sandbox() as inside:
        inside(f"{GOOD}; {tree_with('public', oid)}")
        if how == "alternates":
            inside(f"mkdir -p .git/objects/info; echo {site.top}/.git/objects > .git/objects/info/alternates")
        elif how == "forged":
            (site.git_dir / "objects" / oid[:2]).mkdir(exist_ok=True)
            (site.git_dir / "objects" / oid[:2] / oid[2:]).write_bytes(zlib.compress(b"blob 1\0x"))
        elif how == "ref":
            inside(f"echo {site.outside('git rev-parse HEAD')} > .git/refs/heads/bad")
    check_only_the_good_branch_came(site)


def test_an_index_that_names_an_omitted_object_is_not_taken(site):
    oid = site.outside("git rev-parse HEAD:.env")
    site.run(f"{GOOD}; git update-index --add --cacheinfo 100644,{oid},public")
    assert "public" not in site.outside("git ls-files") and site.outside(f"git log -1 --format=%s {site.aside()[0]}")
    assert HIDDEN not in site.run(EVERYTHING)


def test_no_value_goes_into_a_link(site):
    site.run("""git update-index --cacheinfo 120000,$(git rev-parse HEAD:conf/settings.py),conf/settings.py
        git commit -qm link""")
    assert VALUE not in site.outside(f"git show {site.aside()[0]}:conf/settings.py")


def test_settings_hooks_grafts_and_replacements_have_no_effect(site):
    ran = site.root / "ran"
    site.run(f"""echo real > app.py; git commit -qam real; git rev-parse HEAD > .git/info/grafts
        git rev-parse HEAD > .git/shallow; echo {site.top}/.git > .git/gitdir
        git update-ref refs/replace/$(git rev-parse HEAD) $(git commit-tree -m fake HEAD^{{tree}})
        printf '#!/bin/sh\\ntouch {ran}\\n' > .git/hook; chmod +x .git/hook; echo '* filter=f' > .git/info/attributes
        for name in reference-transaction post-index-change; do cp .git/hook .git/hooks/$name; done
        git config filter.f.clean $PWD/.git/hook; git config core.fsmonitor $PWD/.git/hook""")
    site.run("true")
    assert site.outside("git log --format=%s; git replace") == "real\nfirst" and not ran.exists()


@pytest.mark.parametrize("make", ["ln -s {target}", "mkfifo"])
@pytest.mark.parametrize(
    "names", ["HEAD index config info/exclude", "packed-refs", "refs logs", "objects/pack info", ""]
)
def test_nothing_is_read_or_written_through_what_takes_a_files_place(site, make, names):
    real = "find .git -type f | sort | xargs sha256sum"
    before = site.outside(real)
    with site.sandbox() as inside:
        for name in names.split() or ["."]:
            path = site.git_dir / name
            inside(f"rm -rf {path}; {make.format(target=site.top / '.git' / name)} {path}")
    everything = site.run(f"git status --short; git fsck; {EVERYTHING}")
    assert "hello" in everything and HIDDEN not in everything and site.outside(real) == before


def test_a_huge_file_is_not_read(site):
    site.run(f"{GOOD}; truncate -s 100G .git/index .git/objects/pack/huge.pack")
    assert "past 2 GiB" in site.said and site.outside(f"git log -1 --format=%s {site.aside()[0]}") == "good"


def test_garbage_beside_good_work_is_passed_over(site):
    site.run(f"""{GOOD}; git repack -qd; mkdir -p .git/objects/ab; mkfifo .git/objects/ab/{"c" * 38}
        echo junk > .git/objects/pack/pack-junk.pack; echo junk > '.git/refs/heads/a b\033[2J'""")
    check_only_the_good_branch_came(site)
    assert "\033" not in "".join(site.given.earlier.lines) + site.said


def test_a_removed_repository_is_given_again(site):
    site.run(f"rm -rf {site.git_dir}")
    assert not site.home.lines and site.run("git log --format=%s") == "first"


def test_a_branch_name_stays_one_word_in_what_to_type(site):
    with site.sandbox() as inside:
        inside("git branch 'a;$(touch${IFS}ran){}' $(git commit-tree -p HEAD -m x HEAD^{tree})")
        site.outside("git commit --allow-empty -qm outside")
    site.outside(site.said.partition("To use it: ")[2])
    assert "a;$(touch" in site.outside("git branch") and not (site.workspace / "ran").exists()


@pytest.mark.parametrize(("levels", "reason"), [(3, "more than 999 paths"), (12, "diff-tree")])
def test_a_tree_of_countless_paths_is_refused_and_kept(site, monkeypatch, levels, reason):
    monkeypatch.setattr("gatewayd.history.replay.MAX_CHANGES", 999)
    monkeypatch.setattr("gatewayd.history.replay._DIFF_MEMORY_BYTES", 32 << 20)
    site.run(f"""{GOOD}; entry="100644 blob $(git rev-parse HEAD:app.py)"
        for level in $(seq {levels}); do
            tree=$(for n in $(seq 10); do printf '%s\\t%s\\n' "$entry" $n; done | git mktree); entry="040000 tree $tree"
        done
        git branch bad $(git commit-tree -m many $tree)""")
    (kept,) = (site.root / "trusted/kept").iterdir()
    assert reason in site.said and shell(kept / "git", "git log -1 --format=%s good") == "good"
