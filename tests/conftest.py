import os
import shutil

import pytest
from hypothesis import HealthCheck, settings
from support import SOAK, Host

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=5000 if SOAK else 250,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    """No test touches the developer's own state, or finds their daemon."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("xdg")))
        for name in [name for name in os.environ if name.startswith("GATEWAYD_")]:
            patch.delenv(name)
        yield


@pytest.fixture
def host():
    """A host on which the test starts a daemon, or embeds a gateway, itself."""
    host = Host()
    yield host
    host.remove()


@pytest.fixture(scope="session")
def _shared(_own_folders):
    host = Host()
    host.serve()
    yield host
    host.remove()


@pytest.fixture
def live(_shared):
    """A host whose daemon serves an empty workspace under the default rules."""
    for folder in (_shared.work, _shared.elsewhere):
        shutil.rmtree(folder)
        folder.mkdir()
    return _shared


@pytest.fixture
def gw(live):
    return live.client()
