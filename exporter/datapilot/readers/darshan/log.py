"""Darshan logs of format 3: one program's POSIX IO, summed over its processes and files.

The header's layout is that of darshan-log-format.h. All else is read by `darshan_worker`, in a child process.
"""

import atexit
import contextlib
import hashlib
import json
import os
import re
import struct
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from datapilot import extras
from datapilot.errors import DatapilotError, InputError
from datapilot.model.labels import MAX_LABEL_LENGTH, UNKNOWN, tidy_name
from datapilot.model.records import Job, Launch, Quality
from datapilot.tables.source import GZIP_MAGIC, ReadOptions, Source

FORMAT = "Darshan log"
MAX_PARSERS = 8
LOGS_PER_PARSER = 200
"""Fewer are read sooner than another parser starts."""

_BYTE_ORDERS = {struct.pack(f"{order}q", 6567223): order for order in "<>"}
_MEASURES = {
    "read_bytes": "bytes_read",
    "written_bytes": "bytes_written",
    "read_syscalls": "reads",
    "write_syscalls": "writes",
}


class Log(NamedTuple):
    """One log, without its command line and file names."""

    user: str
    application: str
    job_id: int
    """The scheduler's, so several logs may share it."""
    processes: int
    started_at: float
    ended_at: float
    run_seconds: float
    posix: dict[str, float]
    """Counters in lower case without POSIX_, less those not monitored. Empty where the module is absent."""
    partial: bool
    """Darshan ran out of memory for records, so the counters miss some files."""
    digest: str


def recognises(source: Source) -> bool:
    return source.head_bytes[8:16] in _BYTE_ORDERS and re.match(rb"\d\.\d\d\0", source.head_bytes) is not None


class Parser:
    """A child process that reads one log after another. It ends when its input closes."""

    def __init__(self) -> None:
        extras.require("darshan", "Reading Darshan logs")
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            # A process with threads cannot fork safely.
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            # Ctrl-C is for the parent, which may still have logs to read.
            process_group=0,
        )

    def read(self, source: Source) -> Log:
        digest = _digest_if_whole(source)
        found = self._ask(os.path.abspath(source.path))
        if "error" in found:
            raise source.error(found["error"])
        application = tidy_name(found.pop("application")) or UNKNOWN
        user = _user(source.path.name, application, found.pop("uid"))
        return Log(user=user, application=application, digest=digest, **found)

    def _ask(self, path: str) -> dict[str, Any]:
        assert self._process.stdin
        assert self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(path), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise DatapilotError("the darshan package stopped working; `python -c 'import darshan'` may show why")
        answer: dict[str, Any] = json.loads(line)
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _digest_if_whole(source: Source) -> str:
    """The library notices a cut only in the parts that it is asked for."""
    if not recognises(source):
        raise source.error("is not a Darshan log")
    head = source.head_bytes
    if head[:4] < b"3.00":
        raise source.error("is from Darshan 2, and only logs of Darshan 3 can be read")
    if not os.path.isfile(source.path):
        raise source.error("is a pipe, and a Darshan log must be a file")
    # The header gives the offset and length of the file names, and then of each module.
    start, regions = (32, 65) if head[:4] >= b"3.41" else (24, 17)
    layout = struct.Struct(f"{_BYTE_ORDERS[head[8:16]]}{start}x{2 * regions}Q")
    with source.path.open("rb") as file:
        if file.peek(2)[:2] == GZIP_MAGIC:
            raise source.error("is a gzipped Darshan log; unpack it")
        digest, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
    spans = layout.unpack_from(head) if size >= layout.size else (0, layout.size)
    if any(offset + length > size for offset, length in zip(spans[::2], spans[1::2], strict=True)):
        raise source.error("is a Darshan log that was cut short")
    return digest[:32]


def _user(file_name: str, application: str, uid: int) -> str:
    """A log holds only a number, but Darshan names the file USER_PROGRAM_idJOB_..."""
    named = re.match(rf"(.+?)_{re.escape(application)}_id\d", file_name) or re.match(r"([^_]+)_.+_id\d", file_name)
    return tidy_name(named[1]) if named else f"uid {uid}"


def read_many(paths: Sequence[Path]) -> Iterator[Log | InputError]:
    """Each log or the reason why it cannot be read, in order."""
    count = min(MAX_PARSERS, os.cpu_count() or 1, 1 + len(paths) // LOGS_PER_PARSER)
    idle: SimpleQueue[Parser] = SimpleQueue()

    def read_one(path: Path) -> Log | InputError:
        parser = idle.get()
        try:
            return parser.read(Source(path))
        except InputError as error:
            return error
        finally:
            idle.put(parser)

    with contextlib.ExitStack() as stack:
        for _ in range(count):
            idle.put(stack.enter_context(contextlib.closing(Parser())))
        pool = ThreadPoolExecutor(count)
        stack.callback(pool.shutdown, cancel_futures=True)
        yield from pool.map(read_one, paths)


@cache
def _shared_parser() -> Parser:
    """An import reads file by file, and starting a parser takes a hundred times as long as a log."""
    parser = Parser()
    atexit.register(parser.close)
    # Two processes that asked one parser would get each other's answers.
    os.register_at_fork(after_in_child=_shared_parser.cache_clear)
    return parser


def _why_no_io(log: Log) -> str | None:
    if not log.posix:
        return "Some logs have no POSIX records, so their IO is unknown."
    if log.partial:
        return "Darshan ran out of memory in some jobs and missed files, so their IO is left unknown."
    if any(log.posix.get(counter, 0) < 0 for counter in _MEASURES.values()):
        return "Some logs have negative counters, so their IO is left unknown."
    return None


def read(source: Source, options: ReadOptions) -> list[Launch]:
    """A log is one job. Those of one scheduler job, user and folder gather in one run."""
    try:
        log = _shared_parser().read(source)
    except KeyboardInterrupt:
        # The answer that is still on its way would be taken for the next log's.
        _shared_parser.cache_clear()
        raise
    if log.run_seconds < 0 or not 0 <= log.started_at <= log.ended_at < 2**33:
        raise source.error("is a Darshan log with impossible start and end times")
    problem = _why_no_io(log)
    io = {} if problem else {column: log.posix[name] for column, name in _MEASURES.items() if name in log.posix}
    job = Job(
        id=log.digest,
        name=log.application,
        step=log.application,
        status="completed",
        measures={"work_seconds": log.run_seconds, **io},
        started_at=log.started_at,
        ended_at=log.ended_at,
        fingerprint=f"darshan/{log.digest}",
        quality=Quality.PARTIAL,
        details={"user": log.user, "processes": log.processes},
    )
    notes = ["Darshan counts POSIX calls on files only, and records no exit status: its jobs count as completed."]
    name = f"{log.user[: MAX_LABEL_LENGTH // 2]}-{log.job_id}".replace(" ", "")
    gathering = os.path.join(os.path.dirname(source.location), name)
    return [Launch(gathering, FORMAT, name, [job], notes=[*notes, *filter(None, [problem])], fragment=True)]
