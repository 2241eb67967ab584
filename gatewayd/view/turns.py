"""The threads of a view. One at a time handles a request, and one that must wait steps aside for another.

So the tree needs no other lock, the usual request costs no change of thread, and no scan or flush stalls the rest.
"""

import errno
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from gatewayd import limits


class Turns:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        """Held while the tree is looked at or changed."""
        self._thawed = threading.Condition(self.lock)
        self._freezer: int | None = None
        self._call = SimpleQueue[None]()
        self._listener: int | None = None
        self._idle = self._threads = 0
        self._serve_one: Callable[[], bool] = bool
        self.closed = False
        self.ended = threading.Event()

    def start(self, serve_one: Callable[[], bool]) -> None:
        """`serve_one` waits for a request, handles it under `lock`, and tells whether there will be more."""
        self._serve_one = serve_one
        with self.lock:
            self._find_listener()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Let other requests be handled meanwhile. Anything may have changed afterwards."""
        if self._listener == threading.get_ident():
            self._find_listener()
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Until the block ends, other requests may step in to look, but not to change anything."""
        self.wait_to_change()
        self._freezer = threading.get_ident()
        try:
            yield
        finally:
            self._freezer = None
            self._thawed.notify_all()

    def wait_to_change(self) -> None:
        """Call it before a change, and again after each `aside`."""
        while self._freezer not in (None, threading.get_ident()):
            if self._listener == threading.get_ident():
                self._find_listener()
            self._thawed.wait()
        self.check_open()

    def check_open(self) -> None:
        if self.closed:
            raise OSError(errno.ENOTCONN, "the view has stopped")

    def _find_listener(self) -> None:
        self._listener = None
        if self._idle:
            self._idle -= 1
            self._call.put(None)
        elif self._threads < limits.VIEW_THREADS:
            self._threads += 1
            threading.Thread(target=self._work, name="gatewayd-view", daemon=True).start()

    def _work(self) -> None:
        me = threading.get_ident()
        while True:
            while self._listener == me:
                if not self._serve_one():
                    self.ended.set()
                    return
            with self.lock:
                if self._listener is None:
                    self._listener = me
                    continue
                self._idle += 1
            self._call.get()
