"""What a run reserved and left idle, by step."""

from collections.abc import Mapping, Sequence
from math import fsum
from typing import NamedTuple

from datapilot.analysis.cost import GB, HOUR
from datapilot.analysis.prices import ComputePrice
from datapilot.identity.attempts import UNSUCCESSFUL
from datapilot.identity.reservation import Request, reservation_of
from datapilot.store.job_times import TimedJob


class Waste(NamedTuple):
    """Of one step, or with no step of the whole run. What is idle is negative where jobs used more than they asked."""

    step: str | None
    jobs: int
    reserved_core_seconds: float | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    idle_core_seconds: float | None = None
    idle_byte_seconds: float | None = None
    """Requested less peak memory, times time on the node."""
    idle_cost: float | None = None
    unsuccessful_core_seconds: float | None = None
    """What attempts that came to nothing reserved."""
    cpus: float | None = None
    """This and the next two are the most of any one job."""
    memory_bytes: float | None = None
    peak_resident_memory_bytes: float | None = None


def waste_by_step(by_step: Mapping[str, Sequence[TimedJob]], price: ComputePrice | None) -> list[Waste]:
    """The steps that requested something, worst first."""
    found = [_of_step(step, own, price) for step, own in by_step.items()]
    return sorted(
        (waste for waste in found if waste.cpus or waste.memory_bytes),
        key=lambda w: (-(w.idle_cost or 0), -(w.idle_core_seconds or 0), -(w.idle_byte_seconds or 0), w.step),
    )


def whole_waste(steps: Sequence[Waste], jobs: int, efficiency: Mapping[str, float]) -> Waste:
    """The efficiencies are the ledger's own, which outlast a run's jobs."""
    summed = ("idle_core_seconds", "idle_byte_seconds", "idle_cost", "unsuccessful_core_seconds")
    return Waste(None, jobs, **efficiency, **{name: _sum([getattr(step, name) for step in steps]) for name in summed})


def _sum(parts: Sequence[float | None]) -> float | None:
    known = [part for part in parts if part is not None]
    return fsum(known) if known else None


def _request(job: TimedJob) -> Request:
    held = job.work_seconds if job.execution_seconds is None else job.execution_seconds
    return held, job.cpus, job.cpu_seconds, job.memory_bytes, job.peak_resident_memory_bytes


def _of_step(step: str, own: Sequence[TimedJob], price: ComputePrice | None) -> Waste:
    requests = list(map(_request, own))
    reservation = reservation_of(requests)
    idle_cores = reservation.core_seconds - reservation.cpu_seconds if reservation.core_seconds else None
    idle_memory = _sum([(asked - peak) * held for held, _, _, asked, peak in requests if asked and peak and held])
    rates = ((idle_cores, price.core_hour), (idle_memory and idle_memory / GB, price.gb_hour)) if price else ()
    _, cpus, _, memories, peaks = zip(*requests, strict=True)
    return Waste(
        step,
        len(own),
        **reservation.figures(),
        idle_core_seconds=idle_cores,
        idle_byte_seconds=idle_memory,
        idle_cost=_sum([idle * rate / HOUR for idle, rate in rates if idle is not None and rate]),
        unsuccessful_core_seconds=reservation_of(_request(j) for j in own if j.status in UNSUCCESSFUL).all_core_seconds,
        cpus=max(filter(None, cpus), default=None),
        memory_bytes=max(filter(None, memories), default=None),
        peak_resident_memory_bytes=max(filter(None, peaks), default=None),
    )
