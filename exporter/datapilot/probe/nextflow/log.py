"""Follow Nextflow's log. It names the trace and the work folder, and tells of each task as it is submitted."""

import contextlib
import os
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from datetime import time as time_of_day
from pathlib import Path
from typing import BinaryIO, NamedTuple

from datapilot.readers.nextflow.version import version_of

KEPT_LOGS = 10
"""Each launch renames the logs before it to .1, .2 and so on."""
_ENTRY = re.compile(r"\S+ (\d\d:\d\d:\d\d\.\d{3}) \[[^\]]*\] +[A-Z]+ +\S+ - (.*)")
_HASH = r"(?P<hash>[0-9a-f]{2}/[0-9a-f]{6})"
_FOLDER = rf"workDir: .*/{_HASH}[0-9a-f]{{24}}"
_TASK_LINES = tuple(
    map(
        re.compile,
        (
            rf"\[{_HASH}\] (?P<event>Submitted|Re-submitted|Cached) process > (?P<name>.+)",
            rf"\[{_HASH}\] NOTE: .* -- (?:Execution is|Error is) (?P<event>retried|ignored)(?: \((?P<tries>\d+)\))?$",
            rf"\[[A-Z]+\] (?P<event>submitted) process (?P<name>.+) > jobId: (?P<native_id>[^;]+); {_FOLDER}",
            r"Task (?P<event>completed) > TaskHandler\[(?:jobId: (?P<native_id>[^;]+); )?id: (?P<task_id>\d+);"
            rf" name: (?P<name>.+); status: \w+; exit: (?P<exit>[^;]+);"
            rf" error: (?P<timed_out>\S+ Process exceeded running time limit)?.*{_FOLDER}",
        ),
    )
)
_TRACE = re.compile(r"(?:Workflow started|Flow starting) -- trace file: (.+)")
_LAUNCH = re.compile(r"Launching `.*` \[\S+\] .*revision: (\w+)(?: \[(.+)\])?")
_WORK = re.compile(r"Work-dir: (.+?)(?: \[[^\[]*\])?")
_PROCESS = re.compile(r" +Process: (\d+)@.*")


class TaskEvent(NamedTuple):
    """One line about a task. `facts` has the groups of _TASK_LINES that it matched."""

    at: float
    facts: dict[str, str]


class LaunchLog:
    """The log of one launch. It is held open, because the next launch renames it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._open_line = file, b""
        self.pid: int | None = None
        self.trace: str | None = None
        self.work_folder: str | None = None
        self.version: str | None = None
        self.uses_slurm = False
        self.skipped_tasks = False
        """Some tasks found their outputs in their `storeDir`, and left no other sign."""
        self.events: list[TaskEvent] = []
        """For the reader to take away."""

    def read_on(self) -> None:
        while block := self._file.read(2**20):
            *lines, self._open_line = (self._open_line + block).split(b"\n")
            for line in lines:
                self._take(line.decode(errors="replace"))

    def close(self) -> None:
        self._file.close()

    def _take(self, line: str) -> None:
        if not (entry := _ENTRY.fullmatch(line)):
            if self.pid is None and (found := _PROCESS.fullmatch(line)):
                self.pid = int(found[1])
            return
        clock, message = entry.groups()
        self.skipped_tasks |= message.startswith("[skipping] Stored process")
        self.uses_slurm |= message.startswith("[SLURM] ")
        if found := next(filter(None, (pattern.match(message) for pattern in _TASK_LINES)), None):
            facts = {name: value for name, value in found.groupdict().items() if value}
            with contextlib.suppress(ValueError):
                self.events.append(TaskEvent(_nearest_moment(time_of_day.fromisoformat(clock)), facts))
        elif self.trace is None and (found := _TRACE.fullmatch(message)):
            self.trace = os.path.abspath(found[1])
        elif self.work_folder is None and (found := _WORK.fullmatch(message)):
            self.work_folder = found[1]
        elif self.version is None and (found := _LAUNCH.fullmatch(message)):
            self.version = version_of(found[2], found[1])


def _nearest_moment(clock: time_of_day) -> float:
    """The log's dates have no year, and spell the month in the user's language. But each line is read soon."""
    now = datetime.now().astimezone()
    days = (now.date() + timedelta(days) for days in (-1, 0, 1))
    moments = [datetime.combine(day, clock).replace(fold=fold).timestamp() for day in days for fold in (0, 1)]
    return min(moments, key=lambda moment: abs(moment - now.timestamp()))


class NewLogs:
    """Finds the launches that began after it was made, by their first lines, which hold the time."""

    def __init__(self, path: str) -> None:
        self._paths = [Path(path), *(Path(f"{path}.{number}") for number in range(1, KEPT_LOGS))]
        self._seen: set[bytes] = set()
        for log in self.find():
            log.close()

    def find(self) -> Iterator[LaunchLog]:
        for path in self._paths:
            with contextlib.suppress(OSError):
                if not path.is_file():
                    continue
                file = path.open("rb")
                if (first := file.readline(2**20)).endswith(b"\n") and first not in self._seen:
                    self._seen.add(first)
                    file.seek(0)
                    yield LaunchLog(file)
                else:
                    file.close()
