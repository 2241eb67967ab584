"""How many credentials are masked, how many look-alikes, and how many files of the folders that you give it.

detect-secrets is measured too, if it is installed.
"""

import importlib.util
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.masking_sets import cases
from gatewayd import places
from gatewayd.deadline import Deadline
from gatewayd.secrets import stream
from gatewayd.secrets.scanner import Detection, Scanner

SAMPLES = 20
ROUNDS = 5
BATCH = 200
scanner = Scanner(places.rule_cache())


def scan(data, by_name=True):
    return scanner.scan(data, Detection(by_name), Deadline(600))


def gatewayd_shows(case):
    return b"".join(stream.masked([case.text.encode()], scan)).decode()


def detect_secrets_shows(case):
    """It masks nothing, so it is credited with the whole file if it reports anything there."""
    from detect_secrets import SecretsCollection
    from detect_secrets.settings import default_settings

    with tempfile.TemporaryDirectory() as folder, default_settings() as settings:
        # This filter asks providers whether a key is live.
        settings.disable_filters("detect_secrets.filters.common.is_ignored_due_to_verification_policies")
        (path := Path(folder, case.name)).write_text(case.text, "utf-8")
        found = SecretsCollection()
        found.scan_file(str(path))
    return "" if any(True for _ in found) else case.text


def measure_set(name, tool, shows):
    credentials = [case for sample in range(SAMPLES) for case in cases(f"{name}-credentials", sample)]
    lookalikes = [case for sample in range(SAMPLES) for case in cases(f"{name}-lookalikes", sample)]
    missed = Counter(case.name for case in credentials if case.shown_in(shows(case)))
    wrong = Counter(case.name for case in lookalikes if shows(case) != case.text)
    print(
        f"{name}, {tool}: {1 - missed.total() / len(credentials):.1%} of {len(credentials) // SAMPLES} credentials,",
        f"{wrong.total() / len(lookalikes):.1%} of {len(lookalikes) // SAMPLES} look-alikes",
    )
    if shows is gatewayd_shows:
        print(f"  missed, in {SAMPLES} samples: {dict(missed)}\n  wrongly masked: {dict(wrong)}")


def measure_tree(folder):
    """Every text file counts as ordinary source, whatever its name and its folder."""
    paths = [path for path in Path(folder).rglob("*") if path.is_file() and not path.is_symlink()]
    texts = {path: data for path in paths if b"\0" not in (data := path.read_bytes())[:8192]}
    masked = {path: findings for path, data in texts.items() if (findings := scan(data))}
    without, with_names = _seconds(list(texts.values()))
    print(
        f"{folder}: {len(masked)} of {len(texts):,} text files are masked, {1000 * len(masked) / len(texts):.1f} in",
        f"1,000. Names add {with_names / without - 1:.0%} to the scan's processor time.",
    )
    for path, findings in masked.items():
        print(f"  {path.relative_to(folder)}: {', '.join(sorted({finding.rule for finding in findings}))}")


def _seconds(texts):
    """Without names and with them. They take turns on each batch, so other load on the machine meets both alike."""
    batches = [texts[at : at + BATCH] for at in range(0, len(texts), BATCH)]
    best = [[min(_once(batch, by_name) for _ in range(ROUNDS)) for by_name in (False, True)] for batch in batches]
    return map(sum, zip(*best, strict=True))


def _once(texts, by_name):
    start = time.process_time()
    for data in texts:
        scan(data, by_name)
    return time.process_time() - start


if __name__ == "__main__":
    for name in ("tuning", "held-out"):
        measure_set(name, "gatewayd", gatewayd_shows)
    if importlib.util.find_spec("detect_secrets"):
        measure_set("held-out", "detect-secrets", detect_secrets_shows)
    for folder in sys.argv[1:]:
        measure_tree(folder)
