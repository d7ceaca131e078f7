"""Get records to the ledger: through the spool, or over HTTP with the spool to fall back on."""

from __future__ import annotations

import time

from datapilot.errors import DatapilotError
from datapilot.wire import spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from datapilot.probe.context import Context
    from datapilot.probe.push import Server

FIRST_BACK_OFF_SECONDS, LONGEST_BACK_OFF_SECONDS = 1.0, 30.0
PUSH_TIMEOUT_SECONDS = 10.0


class Delivery:
    """Never raises. `problem` says what the user should hear about the last delivery."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._pushes = "server" in context.values
        self._server: Server | None = None
        self._heartbeat: str | None = None
        self._back_off = 0.0
        self._next_push = 0.0
        self.problem: str | None = None

    def deliver(
        self,
        content: bytes,
        *,
        heartbeat: bool = False,
        last: bool = False,
        on_spooled: Callable[[], object] | None = None,
    ) -> bool:
        """Say whether the records are safe. A heartbeat replaces the one before; `last` ignores any back-off."""
        folder, path, spool_problem = self._context.spool_dir, None, None
        # The spool comes first, so that being killed in the middle of a push loses nothing.
        try:
            path = spool.write_file(folder, content, durable=not heartbeat, unsent=self._pushes)
        except OSError as error:
            spool_problem = f"cannot write to the spool {folder}: {error.strerror}"
        if path is not None and (heartbeat or last):
            if self._heartbeat is not None:
                spool.discard(self._heartbeat)
            self._heartbeat = path if heartbeat else None

        if path is not None and self._pushes and on_spooled is not None:
            on_spooled()
        push_problem = None
        if self._pushes:
            push_problem = self._push(content, path) if last or time.monotonic() >= self._next_push else "backing off"
            if push_problem is None:
                self.problem = None
                return True
        if spool_problem is not None:
            self.problem = "; ".join(filter(None, (push_problem, spool_problem))) + "; the figures are not recorded"
        elif push_problem is not None:
            self.problem = f"{push_problem}; the records wait in {folder} for the next job or `datapilot push`"
        else:
            self.problem = None
        return path is not None

    def _push(self, content: bytes, path: str | None) -> str | None:
        import random

        from datapilot.probe.push import RECORDS_TYPE, Server

        values = self._context.values
        try:
            self._server = self._server or Server(values["server"], values.get("token_file"), values.get("ca_file"))
            self._server.post("records", content, RECORDS_TYPE, timeout=PUSH_TIMEOUT_SECONDS)
        except DatapilotError as error:
            self._back_off = min(max(2 * self._back_off, FIRST_BACK_OFF_SECONDS), LONGEST_BACK_OFF_SECONDS)
            # Jitter keeps a thousand nodes from coming back in the same second.
            self._next_push = time.monotonic() + self._back_off * random.uniform(0.5, 1)
            return str(error)
        self._back_off = self._next_push = 0
        if path is not None:
            spool.discard(path)
        return None

    def catch_up(self, seconds: float) -> None:
        """After a push that worked, resend what earlier ones left in the spool."""
        if self._server is not None and not self._back_off:
            from datapilot.probe.resend import resend

            resend(self._server, self._context.spool_dir, seconds=seconds)
