"""Start a server as a child process, wait until it answers, and stop it."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil
import requests

from datapilot.addresses import LOOPBACK
from datapilot.errors import DatapilotError

STOP_SECONDS = 15
LOG_LINES_SHOWN = 3
MAX_LOG_BYTES = 16 * 2**20
_TETHER = Path(__file__).with_name("tether.py")


class Invocation(NamedTuple):
    """A command line, and the variables to add to its environment."""

    command: Sequence[str | Path]
    environment: Mapping[str, str] = {}


class Child:
    """A server on a loopback port."""

    def __init__(self, title: str, invocation: Invocation, port: int, log_file: Path) -> None:
        self.title = title
        self.port = port
        self._log_file = log_file
        if log_file.exists() and log_file.stat().st_size > MAX_LOG_BYTES:
            log_file.replace(log_file.with_suffix(".log.old"))
        # The ingest token is none of their business.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("DATAPILOT_")}
        with log_file.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", _TETHER, str(os.getpid()), *invocation.command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**inherited, **invocation.environment},
                # Ctrl-C then reaches only us, and we stop the servers in order.
                start_new_session=True,
            )

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def check_running(self) -> None:
        if (status := self._process.poll()) is None:
            return
        with self._log_file.open("rb") as log:
            log.seek(max(self._log_start, self._log_file.stat().st_size - 4096))
            lines = log.read().decode(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        raise DatapilotError("\n  ".join([f"{self.title} {how}. The end of {self._log_file}:", *lines]))

    def answers(self, path: str) -> bool:
        # Another server may have taken the port first, and must not be mistaken for ours.
        if not self._holds_port():
            return False
        with requests.Session() as session, contextlib.suppress(requests.RequestException):
            session.trust_env = False
            return session.get(self.url + path, timeout=5).ok
        return False

    def _holds_port(self) -> bool:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self._process.pid)
            for member in (process, *process.children(recursive=True)):
                for held in member.net_connections("tcp"):
                    if held.status == psutil.CONN_LISTEN and held.laddr and held.laddr.port == self.port:
                        return True
        return False

    def stop(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self._process.poll() is None:
                os.killpg(self._process.pid, number)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(max(deadline - time.monotonic(), 1))
