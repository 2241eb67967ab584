"""The log's disk. When it runs low, the caller that writes most is refused first, and the last of it is kept.

The rule: on a low disk, a caller is served while what it has lately asked to write would fit once more into
the room above the reserve. Refused requests count too, so a flood stays shut out until it ebbs.
"""

import os
import threading
import time
from pathlib import Path

from gatewayd.limits import GIB, MIB

LOW_BYTES = 1 * GIB
"""Or a quarter of the disk, if that is less."""
RESERVE_BYTES = 16 * MIB
"""Or a sixteenth of the disk, if that is less."""
HALF_LIFE_SECONDS = 600


class Space:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._lately: dict[str | None, float] = {}
        self._faded_at = time.monotonic()
        self.free = self.low = self.reserve = 0
        self._measure()

    @property
    def is_low(self) -> bool:
        return self.low > max(0, self.free)

    @property
    def exhausted(self) -> bool:
        return self.reserve > max(0, self.free)

    def admits(self, caller: str | None, size: int) -> bool:
        with self._lock:
            lately = self._lately[caller] = self._lately.get(caller, 0) + size
            if self.free - size < self.low:
                self._measure()
                if self.low and self.free - size < self.low and lately > self.free - self.reserve:
                    return False
            self.free -= size
            return True

    def refresh(self) -> None:
        with self._lock:
            now = time.monotonic()
            kept, self._faded_at = 0.5 ** ((now - self._faded_at) / HALF_LIFE_SECONDS), now
            self._lately = {caller: size * kept for caller, size in self._lately.items() if size > 1}
            self._measure()

    def _measure(self) -> None:
        try:
            disk = os.statvfs(self._folder)
        except OSError:
            return  # The next write will say what is wrong.
        # A filesystem that gives no size is never low.
        total, self.free = disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize
        self.low, self.reserve = min(LOW_BYTES, total // 4), min(RESERVE_BYTES, total // 16)
