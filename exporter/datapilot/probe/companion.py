"""A forked process that does whatever could hang, fail or add IO, so that a wrapper need not.

A hung NFS spool or Rclone mount survives even SIGKILL. A wrapper only ever waits for its companion
with a timeout, and leaves it behind if need be. Imports are kept to what a job's start can afford.
"""

from __future__ import annotations

import marshal
import os
import select
import time

from datapilot.wire.processes import read_proc, stat_fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

TITLE = b"(measuring)"
ARGUMENTS_START_FIELD, ARGUMENTS_END_FIELD = 45, 46
LENGTH_BYTES = 4
SIGKILL = 9


class Link:
    """Messages over a pair of pipes. A message is anything that `marshal` takes, but None."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.descriptors = (incoming, outgoing)
        self.closed = False
        """The other side has gone, and all that it sent has been received."""
        self._received = b""

    def send(self, message: Any) -> bool:
        """Towards a companion this never waits, so messages must fit a pipe's 4 KiB atomic write."""
        body = marshal.dumps(message)
        try:
            os.write(self.descriptors[1], len(body).to_bytes(LENGTH_BYTES, "big") + body)
        except OSError:
            return False
        return True

    def receive(self, timeout: float) -> Any:
        """The next message, or None once the time is up or the link is closed."""
        deadline = time.monotonic() + timeout
        poll = select.poll()
        poll.register(self.descriptors[0], select.POLLIN)
        while True:
            end = LENGTH_BYTES + int.from_bytes(self._received[:LENGTH_BYTES], "big")
            if len(self._received) >= end:
                body, self._received = self._received[LENGTH_BYTES:end], self._received[end:]
                return marshal.loads(body)
            if self.closed or not poll.poll(max(0, deadline - time.monotonic()) * 1000):
                return None
            more = os.read(self.descriptors[0], 65536)
            self._received += more
            self.closed = not more


class Companion(Link):
    """Starts `work` in a child that has none of the wrapper's files. What `work` raises comes back as text."""

    def __init__(self, work: Callable[[Link], None]) -> None:
        to_child, from_child = _pipe(), _pipe()
        self.pid = os.fork()
        if self.pid == 0:
            _live(work, Link(to_child[0], from_child[1]))
        os.close(to_child[0])
        os.close(from_child[1])
        os.set_blocking(to_child[1], False)
        super().__init__(from_child[0], to_child[1])

    def has_pending(self, signal_number: int) -> bool:
        """Whether a signal that the companion blocks was sent to it too."""
        try:
            mask = read_proc(f"/proc/{self.pid}/status").partition(b"ShdPnd:")[2].split(None, 1)[0]
        except (OSError, IndexError):
            return False
        return bool(int(mask, 16) >> (signal_number - 1) & 1)

    def dismiss(self) -> None:
        """End one that has only just started, so that the command finds no child that it did not make."""
        self.abandon()
        os.waitpid(self.pid, 0)

    def abandon(self) -> None:
        """Kill it without waiting: it may be stuck where even SIGKILL does not reach."""
        os.kill(self.pid, SIGKILL)
        for descriptor in self.descriptors:
            os.close(descriptor)


def bounded(work: Callable[[], Any], seconds: float) -> Any:
    """What `work` returns in a companion, the text of its error, or None once the time is up."""

    def answer(link: Link) -> None:
        link.send(work())

    companion = Companion(answer)
    try:
        return companion.receive(seconds)
    finally:
        companion.abandon()


def _pipe() -> tuple[int, int]:
    # Where the job's stdin or stdout is closed, a new pipe would take its number.
    placeholders = []
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        placeholders.append(spare)
    ends = os.pipe()
    for descriptor in (*placeholders, spare):
        os.close(descriptor)
    return ends


def release_inherited_files(*, only_pipes: bool = False) -> None:
    """Let go of all but stderr, so that a pipe's other end sees it close when the job closes it."""
    try:
        inherited = set(filter(_is_inherited, _open_descriptors() - {2}))
        _release({fd for fd in inherited if not only_pipes or os.readlink(f"/proc/self/fd/{fd}").startswith("pipe:")})
    except OSError:
        pass


def _is_inherited(descriptor: int) -> bool:
    try:
        # Whatever Python opens is closed by `exec`, so the rest came through one.
        return os.get_inheritable(descriptor)
    except OSError:
        return False


def _open_descriptors() -> set[int]:
    return {0, 1, 2, *map(int, os.listdir("/proc/self/fd"))}


def _release(descriptors: set[int]) -> None:
    """Each number stays taken, since an object may yet close it."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors - {null}:
        try:
            os.dup2(null, descriptor, inheritable=descriptor <= 2)
        except OSError:
            # It lies above `ulimit -n`, where no new file can take its number.
            os.close(descriptor)


def _live(work: Callable[[Link], None], link: Link) -> NoReturn:
    try:
        _release(_open_descriptors() - set(link.descriptors))
        _retitle()
        work(link)
    except BaseException as error:  # noqa: BLE001 - it must never return into the wrapper's code
        link.send(f"measuring stopped: {str(error) or type(error).__name__}")
    finally:
        os._exit(0)


def _retitle() -> None:
    """Take another name, so that `pkill datapilot` signals the wrapper alone, which then passes it on."""
    try:
        fields = stat_fields("self")
        start, end = int(fields[ARGUMENTS_START_FIELD]), int(fields[ARGUMENTS_END_FIELD])
        for path, content, offset in (
            ("/proc/self/mem", TITLE.ljust(end - start, b"\0")[: end - start], start),
            ("/proc/self/comm", TITLE, 0),
        ):
            descriptor = os.open(path, os.O_WRONLY)
            os.lseek(descriptor, offset, os.SEEK_SET)
            os.write(descriptor, content)
            os.close(descriptor)
    except (OSError, IndexError):
        pass
