"""Share pure work among forked processes, which see all that their parent holds without being sent it."""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, NoReturn, TypeVar

MOST_WORKERS = 4
"""The parent takes in every result, and cannot keep up with more."""
RESULTS_AHEAD = 32

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def mapped(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Iterator[Result]]:
    """Like `map`. If a worker raises or dies, the rest of its share is done here, and any error is raised here.

    The standard library's pools would pickle every item, and outlive a parent that is killed.
    """
    count = min(os.cpu_count() or 1, MOST_WORKERS, len(items))
    # A server's thread cannot know which locks the others hold at the moment of a fork.
    is_in_thread = threading.current_thread() is not threading.main_thread()
    # Children that nobody has to wait for give up their ids at once, and could not be safely killed.
    if count < 2 or is_in_thread or signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:
        yield map(work, items)
        return
    with ExitStack() as workers:
        pipes: dict[int, BinaryIO] = {}
        with suppress(OSError):
            for first in range(count):
                pipes[first] = workers.enter_context(_worker(work, items[first::count]))

        def result(place: int) -> Result:
            with suppress(KeyError, EOFError, pickle.UnpicklingError):
                return pickle.load(pipes[place % count])  # type: ignore[no-any-return]
            return work(items[place])

        yield map(result, range(len(items)))


@contextmanager
def _worker(work: Callable[[Item], Result], share: Sequence[Item]) -> Iterator[BinaryIO]:
    reading, writing = os.pipe()
    with open(reading, "rb") as results:
        with open(writing, "wb") as pipe:
            if (pid := os.fork()) == 0:
                _send_results(work, share, pipe, results)
        try:
            yield results
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _send_results(
    work: Callable[[Item], Result], share: Sequence[Item], pipe: BinaryIO, other_end: BinaryIO
) -> NoReturn:
    done: queue.Queue[bytes] = queue.Queue(RESULTS_AHEAD)

    def compute() -> None:
        with suppress(Exception):
            for item in share:
                done.put(pickle.dumps(work(item), pickle.HIGHEST_PROTOCOL))
        done.put(b"")

    try:
        # So that a write fails once the parent is gone.
        other_end.close()
        # The parent would wait 5 ms for each result, while the sending thread waited for its turn.
        sys.setswitchinterval(0.0002)
        # Where cores are few the parent comes first, since all waits for it.
        os.nice(5)
        gc.disable()
        threading.Thread(target=compute, daemon=True).start()
        for result in iter(done.get, b""):
            pipe.write(result)
            pipe.flush()
    finally:
        os._exit(0)
