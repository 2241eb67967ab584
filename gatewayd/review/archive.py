"""The policies that an audit log cites, rebuilt from its archive so that a candidate can be compared with them."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gatewayd.errors import PolicyError
from gatewayd.model.events import CitedPolicy
from gatewayd.policy.disk import read_file
from gatewayd.policy.layers import Layer
from gatewayd.policy.merge import Merger
from gatewayd.policy.policy import Policy


def earlier_policy(cited: CitedPolicy, archives: Sequence[Path], candidate: Policy) -> Policy | None:
    """On the candidate's workspace. None if a layer is missing or altered.

    A log may come from elsewhere, so no guard that it names is loaded. Those that the candidate has too are shared.
    """
    layers: list[Layer] = []
    digests = [*cited.baselines, cited.digest]
    try:
        for number, digest in enumerate(digests):
            # The archive keeps no paths. Relative ones are taken to start where those of the candidate's layers do.
            namesake = candidate.layers[max(0, len(candidate.layers) - len(digests) + number)]
            layer = Layer(namesake.path, _text(digest, archives))
            layer.baselines = list(layers)
            layers.append(layer)
        if any(layer.file.problems for layer in layers):
            return None
        spec = Merger(layers, candidate.spec.workspace or "/").spec()
        guards = zip(candidate.spec.guards, candidate.plugins, strict=True)
        return Policy(layers, spec, [plugin for guard, plugin in guards if guard in spec.guards], candidate.protected)
    except (PolicyError, ValueError):
        return None


def _text(digest: str, archives: Sequence[Path]) -> bytes:
    for archive in archives if digest.isalnum() else ():
        with suppress(PolicyError):
            text = read_file(os.path.join(archive, f"{digest}.yaml"))
            if hashlib.sha256(text).hexdigest() == digest:
                return text
    raise ValueError(f"the policy {digest} is not archived")
