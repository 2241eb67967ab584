"""Replacing the signing key. Gateways that are running notice the hand-over, and move their own logs to the new key."""

import os
import time
from contextlib import closing, suppress
from pathlib import Path

from gatewayd.audit.durable import create_file
from gatewayd.audit.hand_overs import hand_over
from gatewayd.audit.log import LOG_NAME, Log, Unusable
from gatewayd.audit.notes import KEY_FILE, Signer
from gatewayd.audit.segment import Damage
from gatewayd.audit.tools.folders import maintaining
from gatewayd.display import timestamp
from gatewayd.errors import SetupError


def rotate_key(state_dir: Path, old_file: Path | None, new_file: Path | None) -> tuple[str, str]:
    """Returns the old and the new verifier key. The state's own key is replaced unless `old_file` names another."""
    audit = state_dir / "audit"
    if not audit.is_dir():
        raise SetupError(f"there is no audit log in {state_dir}, or you may not read it; check --state-dir")
    if state_dir.stat().st_uid != os.geteuid():
        raise SetupError("run this as the log's owner, who must be able to read the new key")
    with maintaining(state_dir):
        old = Signer.load(old_file or state_dir / KEY_FILE, create=False)
        new = Signer.load(new_file, create=True) if new_file else Signer.generate()
        if old.verifier.text == new.verifier.text:
            raise SetupError("the new key is the one in use")
        # The note comes first: once the old key is gone, nothing can vouch for the new one.
        hand_over(audit, old, new.verifier, timestamp(time.time_ns()))
        if not old_file:
            create_file(state_dir / KEY_FILE, new.pem(), replace=True)
        for folder in audit.glob(LOG_NAME):
            # One that is in use, damaged or another key's stays as it is.
            with suppress(BlockingIOError, Damage, Unusable), closing(Log(folder, new)) as idle:
                idle.commit_news()
    return old.verifier.text, new.verifier.text
