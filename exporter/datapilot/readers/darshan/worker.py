"""The only code that loads Darshan's C library, which aborts its process on some damaged logs.

Run as a program, it takes one JSON path per line, and answers each with one line of JSON. Every log
is parsed in a fork of its own: the library loads once, and no log can spoil the reading of another.
"""

import json
import os
import signal
import sys
from typing import Any

SECONDS_PER_LOG = 300
DAMAGED = "is a damaged Darshan log"
# What can be added up over files. Offsets, strides, ranks and timers cannot.
_SUMMED = (
    *("OPENS", "READS", "WRITES", "SEEKS", "STATS", "MMAPS", "FSYNCS", "FDSYNCS", "BYTES_", "CONSEC_", "SEQ_"),
    *("RW_SWITCHES", "MEM_NOT_ALIGNED", "FILE_NOT_ALIGNED", "SIZE_"),
)
_NOT_MONITORED = -1
# Places in darshan_derived_metrics.category_counters.
_FILE_KINDS = {"total": 0, "read_only": 1, "write_only": 2, "unique": 4}


def _checked(status: int) -> int:
    if status < 0:
        raise ValueError("the library reported an error")
    return status


def _posix_totals(backend: Any, log: Any, module: int, processes: int) -> dict[str, float]:
    """The package's own record loop takes a read error for the end of the log, so the library is called directly."""
    ffi, library = backend.ffi, backend.libdutil
    names = [name.removeprefix("POSIX_") for name in backend.counter_names("POSIX")]
    places = {name: place for place, name in enumerate(names) if name.startswith(_SUMMED)}
    sums, unknown, negative = dict.fromkeys(places, 0), set(), {}
    accumulator, record = ffi.new("darshan_accumulator *"), ffi.new("struct darshan_posix_file *")
    _checked(library.darshan_accumulator_create(module, processes, accumulator))
    while _checked(library.darshan_log_get_record(log["handle"], module, ffi.new("void **", record))):
        _checked(library.darshan_accumulator_inject(accumulator[0], record, 1))
        counters = list(record.counters)
        for name, place in places.items():
            # Some releases add up the processes' marks for memory maps.
            if counters[place] == _NOT_MONITORED or (name == "MMAPS" and counters[place] < 0):
                unknown.add(name)
            elif counters[place] < 0:
                # An overflow, which a sum would hide.
                negative[name] = counters[place]
            else:
                sums[name] += counters[place]
    derived = ffi.new("struct darshan_derived_metrics *")
    _checked(library.darshan_accumulator_emit(accumulator[0], derived, record))

    totals: dict[str, float] = {name.lower(): value for name, value in (sums | negative).items() if name not in unknown}
    for rank in range(1, 5):
        totals[f"access{rank}_count"] = record.counters[names.index(f"ACCESS{rank}_COUNT")]
    for kind, place in _FILE_KINDS.items():
        files = derived.category_counters[place]
        totals[f"{kind}_files"] = files.count
        totals[f"{kind}_bytes"] = files.total_read_volume_bytes + files.total_write_volume_bytes
    if derived.agg_time_by_slowest > 0:
        totals["bytes_per_second"] = derived.total_bytes / derived.agg_time_by_slowest
    return totals


def _parse(backend: Any, path: str) -> dict[str, Any]:
    ffi, library = backend.ffi, backend.libdutil
    log = {"handle": library.darshan_log_open(os.fsencode(path)), "modules": None}
    if not log["handle"]:
        return {"error": f"{DAMAGED}, or newer than the darshan package"}
    job, seconds, command = ffi.new("struct darshan_job *"), ffi.new("double *"), ffi.new("char[]", 8192)
    _checked(library.darshan_log_get_job(log["handle"], job))
    _checked(library.darshan_log_get_job_runtime(log["handle"], job[0], seconds))
    _checked(library.darshan_log_get_exe(log["handle"], command))
    # Arguments can hold secrets. Only the program's name leaves this process.
    program = next(iter(ffi.string(command).decode(errors="replace").split()), "")
    posix = backend.log_get_modules(log).get("POSIX")
    return {
        "application": os.path.basename(program),
        "uid": job.uid,
        "job_id": job.jobid,
        "processes": job.nprocs,
        "started_at": job.start_time_sec + job.start_time_nsec / 1e9,
        "ended_at": job.end_time_sec + job.end_time_nsec / 1e9,
        "run_seconds": seconds[0],
        "posix": _posix_totals(backend, log, posix["idx"], job.nprocs) if posix else {},
        "partial": bool(posix and posix["partial_flag"]),
    }


def _answer_in_fork(backend: Any, path: str) -> str:
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(SECONDS_PER_LOG)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            with open(writing, "w") as pipe:
                json.dump(_parse(backend, path), pipe)
            status = 0
        finally:
            os._exit(status)
    os.close(writing)
    with open(reading) as pipe:
        answer = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGALRM:
        return json.dumps({"error": f"took more than the limit of {SECONDS_PER_LOG} s to read"})
    return json.dumps({"error": DAMAGED}) if status else answer


def main() -> None:
    import resource

    from darshan.backend import cffi_backend

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for line in sys.stdin:
        print(_answer_in_fork(cffi_backend, json.loads(line)), flush=True)


if __name__ == "__main__":
    main()
