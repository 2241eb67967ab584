"""The policy and the workspace's values as `gatewayd.history` asks for them."""

import hashlib
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gatewayd import limits
from gatewayd.access.asker import Attempt
from gatewayd.access.authorize import Grant
from gatewayd.access.content import findings_at
from gatewayd.access.target import Target, with_target
from gatewayd.errors import Refused
from gatewayd.fs.paths import join
from gatewayd.secrets.finding import Finding
from gatewayd.secrets.findings import findings_in
from gatewayd.secrets.restore import Held, holdings
from gatewayd.secrets.standins import StandIns
from gatewayd.view.clean import masking_fingerprint
from gatewayd.view.inodes import Side
from gatewayd.view.names import Names, Ruling
from gatewayd.view.originals import Originals


class HistoryRules:
    """See `gatewayd.history.Rules`."""

    def __init__(self, names: Names, key: bytes, originals: Originals, own: Path) -> None:
        self._names, self._asker, self._originals, self._own = names, names.asker, originals, own
        self.stand_ins = StandIns(key)
        parts = masking_fingerprint(self._asker), self._asker.obeyed
        self.fingerprint = hashlib.blake2b(repr(parts).encode(), key=key, digest_size=16).hexdigest()

    def denies(self, path: str) -> bool:
        return self._ruling(path).grant is None

    def protects(self, path: str) -> bool:
        # What stands in the place of a protected path's folder could be a link.
        on_the_way = self._names.anchors_a_rule(self._absolute(path), or_is_named=False)
        return on_the_way or self._ruling(path).side is Side.PROTECTED

    def cap(self, path: str) -> int:
        return grant.max_file_bytes if (grant := self._ruling(path).grant) else 0

    def scan_key(self, path: str) -> Hashable:
        grant = self._ruling(path).grant
        return grant and (grant.content, grant.dependency)

    def findings(self, path: str | None, data: bytes) -> Sequence[Finding]:
        asker = self._asker
        if path is None:
            plain = asker.policy.spec.secrets.content == "allow"
            return () if plain else findings_in(data, asker.shared.scanner, asker.detection, asker.deadline)
        return findings_at(asker, self._ruling(path).grant or Grant(asker.policy.verdict(self._absolute(path))), data)

    def held(self, path: str) -> Mapping[bytes, Held]:
        def on_disk(target: Target) -> Mapping[bytes, Held]:
            if target.spellings[1:] or target.existing(advise=False).stat.st_size > limits.EDIT_BYTES:
                return {}
            content = target.content()
            found = content.findings(0, content.end) if content.masked else []
            return holdings(content.bytes.read(0, content.size), found, self.stand_ins) if found else {}

        held: dict[bytes, Held] = {}
        with suppress(Refused):
            held.update(with_target(self._asker, Attempt("read", self._absolute(path)), on_disk))
        return held | dict(self._originals.held(path))

    def own_names(self) -> Iterator[str]:
        for folder, folders, files in os.walk(self._own):
            for name in [*folders, *files]:
                rest = os.path.relpath(os.path.join(folder, name), self._own)
                side = self._ruling(rest).side
                if side is Side.OWN and name in folders:
                    folders.remove(name)
                if side is Side.OWN or (side is Side.PROTECTED and name in files):
                    yield rest

    def _absolute(self, path: str) -> str:
        return join(self._asker.policy.roots.workspace, path)

    def _ruling(self, path: str) -> Ruling:
        return self._names.ruling(self._absolute(path))
