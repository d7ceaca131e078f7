"""What jobs reserved, against what they used."""

from collections.abc import Iterable, Mapping
from math import fsum, inf
from typing import NamedTuple

Request = tuple[float | None, float | None, float | None, float | None, float | None]
"""One job's time on the node, requested CPUs, CPU time, requested memory and peak memory."""


class Reservation(NamedTuple):
    """Sums over jobs, so two add up. Each pair covers only the jobs that have both of its figures."""

    all_core_seconds: float | None = None
    core_seconds: float = 0
    cpu_seconds: float = 0
    requested_bytes: float = 0
    peak_bytes: float = 0

    def plus(self, other: "Reservation") -> "Reservation":
        sums = (b if a is None else a + (b or 0) for a, b in zip(self, other, strict=True))
        return Reservation._make(sums)

    def figures(self) -> dict[str, float]:
        """By column of `measures.EFFICIENCY`. A job can use more than it asked for, so a ratio can pass 1."""
        figures = {
            "reserved_core_seconds": self.all_core_seconds,
            "cpu_efficiency": self.cpu_seconds / self.core_seconds if self.core_seconds else None,
            "memory_efficiency": self.peak_bytes / self.requested_bytes if self.requested_bytes else None,
        }
        return {column: round(value, 6) for column, value in figures.items() if value is not None and value < inf}


def request_in(measures: Mapping[str, float]) -> Request:
    get = measures.get
    held = get("execution_seconds", get("work_seconds"))
    return held, get("cpus"), get("cpu_seconds"), get("memory_bytes"), get("peak_resident_memory_bytes")


def reservation_of(requests: Iterable[Request]) -> Reservation:
    reserved, measured, used, requested, peaks = [], [], [], [], []
    for held, cpus, cpu_seconds, memory, peak in requests:
        if cpus and held is not None:
            reserved.append(cpus * held)
            if cpu_seconds is not None:
                measured.append(cpus * held)
                used.append(cpu_seconds)
        if memory and peak is not None:
            requested.append(memory)
            peaks.append(peak)
    return Reservation(fsum(reserved) if reserved else None, *map(fsum, (measured, used, requested, peaks)))
