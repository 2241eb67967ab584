"""Where things are when nobody says: the XDG folders."""

import os
from contextlib import suppress
from pathlib import Path

LOGIN_FOLDERS = Path("/run/user")
_SOCKET = "gateway.sock"


def state_dir() -> Path:
    import platformdirs

    return platformdirs.user_state_path("gatewayd")


def config_dir() -> Path:
    import platformdirs

    return platformdirs.user_config_path("gatewayd")


def rule_cache() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("gatewayd")


def socket() -> Path:
    # Without a runtime folder, platformdirs picks one under /tmp, where another user could answer in our place.
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        return Path(runtime, "gatewayd", _SOCKET)
    fallback = state_dir() / "run" / _SOCKET
    # Some runtimes drop the variable. It usually names this folder, which only root can make.
    usual = LOGIN_FOLDERS / str(os.getuid()) / "gatewayd" / _SOCKET
    with suppress(OSError):
        if not fallback.exists() and usual.stat().st_uid == os.getuid():
            return usual
    return fallback
