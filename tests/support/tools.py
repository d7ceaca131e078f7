"""Real programs and files for tests, and waiting for them."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
CORPUS = PROJECT.parent / "shared" / "corpus"
DATAPILOT = str(Path(sys.executable).with_name("datapilot"))
SEARCH_PATH = os.pathsep.join([str(Path(sys.executable).parent), str(PROJECT / ".tools/bin"), os.environ["PATH"]])

needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus of public files is not beside the checkout")


def require(available, what):
    """In CI something missing fails the test. Elsewhere it skips it."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def tool(name):
    path = shutil.which(name, path=SEARCH_PATH)
    require(path, f"{name}; `make test-tools` fetches it")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, what="the condition", seconds=60):
    """Return the condition's first true value. A refused connection counts as not yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except OSError:
            pass
        time.sleep(0.1)
    raise AssertionError(f"gave up waiting for {what}")


@contextmanager
def running(command, log_file, **options):
    """A program in the background, ended on the way out."""
    with open(log_file, "ab") as log:
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
