"""Policy-checked, audited file reads for sandboxed AI agents.

The public names are imported on first use, so that a client never pays for the daemon's libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gatewayd.client.remote import AsyncClient as AsyncClient
    from gatewayd.client.remote import Client as Client
    from gatewayd.embedded import Gateway as Gateway
    from gatewayd.errors import PolicyError as PolicyError
    from gatewayd.errors import Reason as Reason
    from gatewayd.errors import Refused as Refused
    from gatewayd.errors import SetupError as SetupError
    from gatewayd.guard import Decision as Decision
    from gatewayd.guard import GuardRequest as GuardRequest
    from gatewayd.guard import ReadGuard as ReadGuard
    from gatewayd.model.results import CheckResult as CheckResult
    from gatewayd.model.results import Edit as Edit
    from gatewayd.model.results import GrepResult as GrepResult
    from gatewayd.model.results import Image as Image
    from gatewayd.model.results import ListResult as ListResult
    from gatewayd.model.results import Prepared as Prepared
    from gatewayd.model.results import ReadResult as ReadResult
    from gatewayd.model.results import VerifyResult as VerifyResult

__version__ = "0.2.0"

_NAMES = {
    "client.remote": ("AsyncClient", "Client"),
    "model.results": (
        "CheckResult",
        "Edit",
        "GrepResult",
        "Image",
        "ListResult",
        "Prepared",
        "ReadResult",
        "VerifyResult",
    ),
    "embedded": ("Gateway",),
    "errors": ("PolicyError", "Reason", "Refused", "SetupError"),
    "guard": ("Decision", "GuardRequest", "ReadGuard"),
}
__all__ = [name for names in _NAMES.values() for name in names]


def __getattr__(name: str) -> object:
    for module, names in _NAMES.items():
        if name in names:
            return getattr(import_module(f"gatewayd.{module}"), name)
    raise AttributeError(f"module 'gatewayd' has no attribute {name!r}")
