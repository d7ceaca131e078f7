"""The companion of `datapilot run` that reports the run's state, its daemons and its file sizes."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

from datapilot.probe import child
from datapilot.probe.companion import Link
from datapilot.probe.context import Context
from datapilot.probe.delivery import Delivery
from datapilot.probe.rclone.readings import GLANCE_SECONDS, Readings
from datapilot.wire.processes import process_identity

HEARTBEAT_SECONDS = 5
CATCH_UP_SECONDS = 3


class RunRecorder:
    """Takes ("run", fields), ("files", fields), ("last reading", {}) and ("finish", {})."""

    def __init__(self, context: Context, mentioned: Sequence[str], *, is_the_run: bool) -> None:
        self._context, self._is_the_run = context, is_the_run
        self._wrapper = process_identity(os.getpid())
        self._readings = Readings(context, mentioned=mentioned)
        self._still_reading = True
        self._run: dict[str, object] = {}
        self._sequence = 0
        self._files: list[bytes] = []

    def work(self, wrapper: Link) -> None:
        delivery = Delivery(self._context)
        self._read_daemons(self._readings.take)
        wrapper.send(True)
        while True:
            kind, fields = self._next_message(wrapper)
            if kind == "forget":
                child.forget_signal(fields["signal"])
                continue
            if kind == "files":
                self._files.append(self._context.line("files", fields))
                continue
            self._run |= fields
            self._read_daemons(self._readings.take)
            if kind == "last reading":
                self._still_reading = False
                wrapper.send(True)
            elif self._run:
                if kind == "finish" and self._run["status"] == "running":
                    self._run["status"] = "lost"
                # The first record stays in the spool, so that it is taken in ahead of the run's jobs.
                is_running = self._run["status"] == "running"
                if content := self._content():
                    is_beat = kind == "heartbeat"
                    delivery.deliver(content, heartbeat=is_running and is_beat, last=not is_running and not is_beat)
                delivery.catch_up(CATCH_UP_SECONDS)
            if kind == "finish":
                wrapper.send(delivery.problem or "")
                return

    def _next_message(self, wrapper: Link) -> tuple[str, Any]:
        heartbeat_at = time.monotonic() + HEARTBEAT_SECONDS
        while not wrapper.closed and time.monotonic() < heartbeat_at:
            if (message := wrapper.receive(GLANCE_SECONDS)) is not None:
                return (message[0], message[1])
            self._read_daemons(self._readings.glance)
        return ("finish" if wrapper.closed else "heartbeat", {})

    def _read_daemons(self, read: Callable[[], object]) -> None:
        if self._still_reading:
            # The run's own record matters more than any daemon's.
            with contextlib.suppress(Exception):
                read()

    def _content(self) -> bytes:
        self._sequence += 1
        run = self._context.line("run", self._run | {"sequence": self._sequence}, self._wrapper)
        return b"".join((run if self._is_the_run else b"", self._readings.content(), *self._files))
