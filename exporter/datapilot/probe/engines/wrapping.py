"""Put the wrapper between an engine and the commands that it starts."""

import contextlib
import marshal
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import datapilot
from datapilot.probe import child, host
from datapilot.probe.engines.step import DESCRIPTION_VARIABLE, JOB_VARIABLE_PREFIX
from datapilot.probe.files import FileCounter
from datapilot.probe.usage import ProcessTree, has_started

if TYPE_CHECKING:
    from datapilot.probe.recorder import Described

WRAPPER = (sys.executable, "-P", "-S", "-c", "from datapilot.probe.engines.step import main; main()")
SIZING_SECONDS = 2
"""A job's start waits no longer than this for the size of its input folders."""
JOB_START_SECONDS = 5


class Step(NamedTuple):
    """One job, as its engine describes it."""

    step: str
    name: str
    attempt: int | None = None
    facts: Mapping[str, float | None] = {}
    image: str | None = None
    statuses: Mapping[int, str] = {}
    log: str | None = None
    id: str | None = None
    fingerprint: str | None = None

    def flags(self) -> dict[str, str]:
        return {"step": str(self.step), "name": str(self.name), "attempt": str(self.attempt or "")}

    def described(self) -> "Described":
        """In plain types: engines hand out subclasses, which `marshal` refuses."""
        return {
            "facts": {column: float(value) for column, value in self.facts.items() if value is not None},
            "details": host.details() | {name: str(v) for name, v in (("image", self.image), ("log", self.log)) if v},
            "statuses": {int(code): status for code, status in self.statuses.items()},
            "keys": {name: key for name, key in (("id", self.id), ("fingerprint", self.fingerprint)) if key},
        }


def size_of(paths: Iterable[str]) -> int | None:
    """Each file once, and folders with all they hold. None unless every one could be measured."""
    deadline, listed = time.monotonic() + SIZING_SECONDS, list(paths)

    def check_time() -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    try:
        if any(Path(path).is_fifo() for path in listed):
            return None
        found = list(FileCounter({"input": listed}, check_time).measure())
    except OSError:
        return None
    return 0 if not found else found[0].size_bytes if found[0].complete else None


class Wrapped(subprocess.Popen[Any]):
    """A job behind its wrapper."""

    def job_pid(self) -> int | None:
        """Wait for the job's own process. None where it has ended, or the wrapper has become the job."""
        deadline = time.monotonic() + JOB_START_SECONDS
        while time.monotonic() < deadline and not self._has_ended():
            with contextlib.suppress(OSError, IndexError):
                if WRAPPER[-1].encode() not in Path(f"/proc/{self.pid}/cmdline").read_bytes():
                    return None
                if has_started(pid := next(iter(ProcessTree().statuses(self.pid, set())), 0)):
                    return pid
            time.sleep(0.003)
        return None

    def _has_ended(self) -> bool:
        # It is not reaped here, because the engine may still look at the process.
        try:
            return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:
            return True

    def kill(self) -> None:
        """SIGKILL cannot be passed on, so it goes to the job. The wrapper records that, and dies of it too."""
        if self.returncode is None and (pid := self.job_pid()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        else:
            super().kill()


class Subprocess:
    """Stands in for `subprocess` in the one module of an engine that starts jobs."""

    def __init__(self, is_the_job: Callable[[Mapping[str, Any]], bool]) -> None:
        """`is_the_job` tells a job from the engine's helper commands, by Popen's options."""
        self._is_the_job = is_the_job
        self._thread = threading.local()

    def __getattr__(self, name: str) -> Any:
        return getattr(subprocess, name)

    @contextlib.contextmanager
    def running(self, describe: Callable[[], Step]) -> Iterator[None]:
        """Jobs that this thread starts meanwhile are measured."""
        self._thread.describe = describe
        try:
            yield
        finally:
            self._thread.describe = self._thread.latest = None

    @property
    def latest(self) -> Wrapped | None:
        return getattr(self._thread, "latest", None)

    def Popen(self, arguments: Any, **options: Any) -> subprocess.Popen[Any]:  # noqa: N802 - as in subprocess
        describe = getattr(self._thread, "describe", None)
        if describe is not None and self._is_the_job(options):
            try:
                self._thread.latest = process = _wrapped(describe(), arguments, dict(options))
                return process
            except Exception as error:  # noqa: BLE001 - measuring never fails a job
                child.warn(f"cannot measure a job ({error}); running it unmeasured")
        return subprocess.Popen(arguments, **options)


def _wrapped(step: Step, arguments: Any, options: dict[str, Any]) -> Wrapped:
    shell, executable = options.pop("shell", False), options.pop("executable", None)
    command = [executable or "/bin/sh", "-c", arguments] if shell else list(arguments)
    own = os.environ if options.get("env") is None else options["env"]
    description: Any = (step.flags(), step.described())
    search_path = (str(Path(datapilot.__file__).parent.parent), *map(os.path.abspath, sys.path))
    options["env"] = {
        **os.environ,
        **{JOB_VARIABLE_PREFIX.decode() + name: value for name, value in own.items()},
        DESCRIPTION_VARIABLE: marshal.dumps(description).hex(),
        "PYTHONPATH": os.pathsep.join(search_path),
    }
    return Wrapped([*WRAPPER, *command], **options)
