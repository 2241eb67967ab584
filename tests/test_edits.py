"""`locate_edit`, and the example tools that use it."""

import runpy

import pytest
from support import REPO, github_token, random_text, refused

PASSWORD = random_text(16)
SETTINGS = f'DEBUG = True\nURL = "postgres://app:{PASSWORD}@db.internal/app"\nPORT = 8000\n# café\n'


@pytest.fixture
def tools(live, gw):
    return runpy.run_path(str(REPO / "examples/edit_tools.py"))["Tools"](gw, live.work)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_masked_file_is_edited_and_keeps_its_value(live, tools, codec, ending):
    path = live.put("f", SETTINGS.replace("\n", ending).encode(codec))
    assert tools.edit("f", "8000\n# café", "9000\n# thé") == tools.edit("f", "True", "False") == "Saved f."
    wanted = SETTINGS.replace("8000", "9000").replace("café", "thé").replace("True", "False")
    assert path.read_bytes() == wanted.replace("\n", ending).encode(codec)
    assert "edit it instead" in tools.write("f", "")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("postgres://app:", "postgres "),
        ("app:[masked:generic-credential-uri]@", "app:x@"),
        ("PORT = 8000", "COPY = '[masked:x]'"),
        ("PORT = 8000", github_token()),
        ("://app:", "://app:longer"),
    ],
)
def test_an_edit_that_changes_what_is_masked_is_refused(live, gw, old, new):
    live.put("f", SETTINGS)
    assert refused(gw.locate_edit, "f", old, new).rule == "secrets.content"


def test_an_edit_confirms_no_guess(live, gw):
    live.put("f", SETTINGS + f"# {PASSWORD[:4]}\n")
    right, wrong = (refused(gw.locate_edit, "f", f"app:{guess}", "") for guess in (PASSWORD[:3], "..."))
    assert right.message == wrong.message
    assert gw.locate_edit("f", PASSWORD[:4], "").start == len(SETTINGS.encode()) + 2


def test_what_cannot_be_located(host):
    host.put("f", "aaa\n")
    host.put("capped", "abcdef\n")
    gateway = host.embed(limits={"max_file_bytes_for": {"capped": 3}})
    causes = {
        ("f", "aa"): "more than once",
        ("f", "b"): "does not occur",
        ("f", ""): "empty",
        ("capped", "a"): "3 bytes",
    }
    assert all(cause in refused(gateway.locate_edit, path, old, "x").message for (path, old), cause in causes.items())


def test_changing_the_user_confirms_no_guess_at_a_short_password(live, gw):
    live.put("f", f"postgres://app:{(short := PASSWORD[:7] + '7X')}@db.internal/x\n")
    assert gw.read("f").masked and all(gw.locate_edit("f", "app:", f"{guess}:") for guess in (short, "wrong7X"))
