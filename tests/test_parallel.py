"""Work that is shared among forked processes."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from datapilot import parallel
from tests.support.tools import wait_for

HERE = os.getpid()


@pytest.fixture(autouse=True)
def _three_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 3)


def all_of(work, count=100):
    with parallel.mapped(work, range(count)) as results:
        return list(results)


def test_results_come_in_order_from_other_processes():
    squares, workers = zip(*all_of(lambda number: (number**2, os.getpid())), strict=True)
    assert squares == tuple(number**2 for number in range(100))
    assert len(set(workers) - {HERE}) == len(set(workers)) == 3
    assert not any(map(psutil.pid_exists, workers))


def test_the_share_of_a_worker_that_dies_is_done_here():
    def work(number):
        if number == 40 and os.getpid() != HERE:
            os._exit(1)
        return "x" * 50_000 + str(number)

    assert [int(text.lstrip("x")) for text in all_of(work)] == list(range(100))


def test_an_error_is_raised_here_with_its_type():
    with pytest.raises(ZeroDivisionError):
        all_of(lambda number: 1 / (number - 7))


def test_a_servers_thread_does_not_fork():
    with ThreadPoolExecutor(1) as pool:
        assert set(pool.submit(all_of, lambda _: os.getpid()).result()) == {HERE}


def test_a_parent_that_ignores_its_children_works_alone():
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert set(all_of(lambda _: os.getpid())) == {HERE}
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_workers_end_when_their_parent_is_killed():
    script = """if True:
        import os, time
        from datapilot import parallel
        os.cpu_count = lambda: 3
        with parallel.mapped(lambda _: bytes(2**20), range(1000)):
            print(flush=True)
            time.sleep(300)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        workers = psutil.Process(parent.pid).children()
        parent.kill()

    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(workers) == 3
    wait_for(lambda: all(map(has_ended, workers)), "the workers to end")
