"""A repository of the sandbox's own, without what the policy hides, and the way home for its commits.

    real repository --screen, copying--> mirror --private--> the sandbox's .git
    real repository <--landing, replay-- mirror <--intake--- the sandbox's .git

`lifecycle` has the order of a run. The mirror and the `ledger` are ours alone. Nothing in `.git` is trusted.
"""

from gatewayd.history.git import HistoryError
from gatewayd.history.landing import Homecoming
from gatewayd.history.lifecycle import Given, History
from gatewayd.history.repository import Repository
from gatewayd.history.rules import Rules
from gatewayd.history.settings import share_identity

__all__ = ["Given", "History", "HistoryError", "Homecoming", "Repository", "Rules", "share_identity"]
