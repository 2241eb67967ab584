"""Where things are when nobody says: the XDG folders."""

import os
from pathlib import Path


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
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return (Path(runtime, "gatewayd") if runtime else state_dir() / "run") / "gateway.sock"
