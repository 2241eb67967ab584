"""What must stay in step: generated code with its source, and the manual with the tree."""

import re
import subprocess
import sys

from support import REPO


def test_the_generated_code_matches_the_proto(tmp_path):
    outputs = [f"--python_out={tmp_path}", f"--pyi_out={tmp_path}"]
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", "-Iproto", *outputs, "gatewayd/v1/gateway.proto"],
        cwd=REPO,
        check=True,
    )
    for name in ("gatewayd/v1/gateway_pb2.py", "gatewayd/v1/gateway_pb2.pyi"):
        assert (tmp_path / name).read_text() == (REPO / name).read_text(), "run `make proto`"


def test_links_in_the_manual_lead_somewhere():
    pages = [*REPO.glob("*.md"), *REPO.glob("docs/*.md")]
    links = [
        page.parent / target for page in pages for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert links and [link for link in links if not link.exists()] == []


def test_a_possessive_group_ends_in_a_branch_that_fails():
    """Without it, `re` before Python 3.11.5 (Debian 12 has 3.11.2) keeps what the last, failed round consumed."""
    unguarded = re.compile(r"(?<!\|\(\?!\))\)(?:[*+?]|\{[\d,]+\})\+")
    assert unguarded.search("(?:ab)*+")
    assert [path for path in (REPO / "gatewayd").rglob("*.py") if unguarded.search(path.read_text())] == []
