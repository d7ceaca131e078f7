"""Jobs that have no process of their own: Python that runs inside the engine, and results that were reused."""

import contextlib
import os
import resource
import time
from collections.abc import Iterator, Sequence

from datapilot.model.labels import tidy_name
from datapilot.model.units import counted
from datapilot.probe import child, procfs
from datapilot.probe.companion import bounded
from datapilot.probe.context import Context
from datapilot.probe.delivery import Delivery
from datapilot.probe.engines.wrapping import Step
from datapilot.probe.recorder import MEASURED, Figures, Recorder
from datapilot.wire import spool
from datapilot.wire.processes import read_proc

DELIVERY_SECONDS = 15
RECORDS_PER_DELIVERY = 2000
KIB = 1024


@contextlib.contextmanager
def measured(step: Step, *, alone: bool) -> Iterator[None]:
    """Record what runs inside as a job. Only one that is `alone` in this process has more than its time."""
    context = Context({})
    recorder = Recorder(context, step.flags(), [step.step], step.described())
    recorder.ask_slurm()
    started_at, began, before = time.time(), time.monotonic(), _counters()
    status = "failed"
    try:
        yield
        status = "completed"
    finally:
        seconds = time.monotonic() - began
        used = {column: round(value - before[column], 6) for column, value in _counters().items() if column in before}
        record = recorder.record(status, (started_at, seconds, None, 0), used | _peak_memory() if alone else None, None)
        _deliver(context, context.line("job", record))


def mention(step: Step, status: str) -> dict[str, object]:
    """The record of a job, without figures."""
    names = {"name": tidy_name(step.name), "step": tidy_name(step.step)}
    return {"id": step.id or os.urandom(12).hex(), **names, "status": status, "measures": {}, "quality": MEASURED}


def deliver_jobs(records: Sequence[dict[str, object]]) -> None:
    context = Context({})
    for start in range(0, len(records), RECORDS_PER_DELIVERY):
        batch = records[start : start + RECORDS_PER_DELIVERY]
        _deliver(context, b"".join(context.line("job", record) for record in batch))


def record_reused(steps: Sequence[Step], advice: str) -> None:
    """Without these, a launch that did part of the work would pass for a cheap run."""
    deliver_jobs([mention(step, "cached") for step in steps])
    if steps:
        child.warn(f"{counted(len(steps), 'job')} reused earlier results, so the run's sums are not whole; {advice}")


def _deliver(context: Context, content: bytes) -> None:
    def deliver() -> str:
        spool.discard(spool.no_jobs_mark(context.spool_dir, context.run_key))
        delivery = Delivery(context)
        delivery.deliver(content, last=True)
        return delivery.problem or ""

    try:
        problem = bounded(deliver, DELIVERY_SECONDS)
    except OSError as error:
        problem = f"a job is not recorded: {error}"
    if problem != "":
        child.warn(problem or "a job's record is not stored yet: the spool or the exporter does not answer")


def _usages() -> list[resource.struct_rusage]:
    return [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]


def _counters() -> Figures:
    """Of this process and the children that it has reaped."""
    usages = _usages()
    counters: Figures = {
        "cpu_seconds": sum(usage.ru_utime + usage.ru_stime for usage in usages),
        "voluntary_context_switches": sum(usage.ru_nvcsw for usage in usages),
        "involuntary_context_switches": sum(usage.ru_nivcsw for usage in usages),
    }
    with contextlib.suppress(OSError):
        counters |= procfs.parse_io(read_proc("/proc/self/io"))
    return counters


def _peak_memory() -> Figures:
    return {"peak_resident_memory_bytes": max(usage.ru_maxrss for usage in _usages()) * KIB}
