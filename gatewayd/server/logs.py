"""The daemon's own log. It never holds up or changes a reply: if nobody reads it, lines are dropped."""

import logging
import os
import queue
import sys
import threading
from contextlib import suppress
from logging.handlers import QueueHandler

import structlog


class DaemonLog:
    """Lines wait until `start`, because no thread may run before the daemon is confined."""

    def __init__(self) -> None:
        self._lines: queue.Queue[logging.LogRecord | None] = queue.Queue(10_000)
        self._writer = threading.Thread(target=self._write, name="gatewayd-log", daemon=True)
        handler = QueueHandler(self._lines)
        renderer = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
        handler.setFormatter(
            structlog.stdlib.ProcessorFormatter(
                processors=[
                    structlog.stdlib.add_log_level,
                    structlog.stdlib.ExtraAdder(),
                    structlog.processors.TimeStamper("iso"),
                    # As plain text: a richer traceback would show local variables, which hold file content.
                    structlog.processors.format_exc_info,
                    structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                    renderer,
                ]
            )
        )
        logging.raiseExceptions = False
        logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)

    def start(self) -> None:
        if not self._writer.ident:
            self._writer.start()

    def close(self) -> None:
        self.start()
        with suppress(queue.Full):
            self._lines.put_nowait(None)
        self._writer.join(2)

    def _write(self) -> None:
        while record := self._lines.get():
            with suppress(OSError):
                os.write(2, f"{record.msg}\n".encode(errors="replace"))
