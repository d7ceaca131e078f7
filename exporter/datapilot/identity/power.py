"""What a run's jobs show of GPUs and energy, in sums that add up, and what an estimate of their energy needs."""

from collections.abc import Mapping, Sequence
from math import fsum
from typing import NamedTuple

from datapilot.model.measures import OCCASIONAL
from datapilot.model.records import Job

NEGLIGIBLE_WORK = 0.01
"""Brief jobs escape every sample. A sum stands while those that lack its figure have at most this share of Work."""
_ON_GPU = frozenset(("gpus", "gpu_seconds", "peak_gpu_memory_bytes"))
_OCCASIONAL = frozenset(measure.column for measure in OCCASIONAL)
TOO_LOW = {
    "gpu_seconds": "partial_gpu_time",
    "energy_joules": "partial_energy",
    **dict.fromkeys(("estimated_energy_joules", "co2e_grams"), "partial_estimate"),
}
"""The caveat of a run whose sum leaves out some jobs."""

Sums = dict[str, float]


class Draw(NamedTuple):
    """The terms of the Green Algorithms formula, before their factors. It is linear, so jobs add up to their run."""

    core_seconds: float
    byte_seconds: float
    gpu_seconds: float


def draw_of(measures: Mapping[str, float]) -> Draw | None:
    return None if (terms := _terms(measures)) is None else Draw(*terms[:3])


def _terms(measures: Mapping[str, float]) -> tuple[float, float, float, float] | None:
    """A Draw, and then Work. As in the formula, what was requested counts as fully used where its use is unknown."""
    get = measures.get
    work, memory = get("work_seconds"), get("memory_bytes") or get("peak_resident_memory_bytes")
    if work is None or not memory or not ("cpu_seconds" in measures or get("cpus")):
        return None
    cores = measures["cpu_seconds"] if "cpu_seconds" in measures else measures["cpus"] * work
    return cores, memory * work, get("gpu_seconds", get("gpus", 0) * work), work


def sums_of(jobs: Sequence[Job], totals: Mapping[str, float]) -> Sums:
    """The jobs' Draw, and the Work of those that have each kind of figure."""
    terms = filter(None, [_terms(job.measures) for job in jobs])
    sums = dict(zip((*Draw._fields, "with_draw"), map(fsum, zip(*terms, strict=True)), strict=False))
    if _OCCASIONAL.isdisjoint(totals):
        return sums
    works: dict[str, list[float]] = {}
    for job in jobs:
        for kind in _kinds_of(job):
            works.setdefault(kind, []).append(job.measures.get("work_seconds", 0))
    return sums | {kind: fsum(own) for kind, own in works.items()}


def _kinds_of(job: Job) -> list[str]:
    has = job.measures.keys()
    kinds = {
        "with_gpu": not _ON_GPU.isdisjoint(has),
        "with_gpu_time": "gpu_seconds" in has,
        "with_idle_gpu": job.measures.get("gpu_seconds") == 0 and "peak_gpu_memory_bytes" not in has,
        "with_estimate": "estimated_energy_joules" in has or "co2e_grams" in has,
        "with_energy": "energy_joules" in has,
        "with_node_energy": "energy_joules" in has and job.watched_by is not None,
        "with_gpu_energy": "energy_joules" in has and job.watched_by is None and "peak_gpu_memory_bytes" in has,
    }
    return [kind for kind, applies in kinds.items() if applies]


def plus(one: Sums, other: Sums) -> Sums:
    return {name: one.get(name, 0) + other.get(name, 0) for name in one | other}


def _falls_short(sums: Sums, kind: str, expected: float) -> bool:
    return kind in sums and sums[kind] < expected * (1 - NEGLIGIBLE_WORK)


def run_draw(sums: Sums, totals: Mapping[str, float]) -> Draw | None:
    if "with_draw" not in sums or _falls_short(sums, "with_draw", totals.get("work_seconds", 0)):
        return None
    return Draw(*(round(sums[term], 6) for term in Draw._fields))


def caveats_of(sums: Sums, totals: Mapping[str, float]) -> dict[str, bool]:
    """A job that has no GPU lacks nothing where only GPUs were measured."""
    if _OCCASIONAL.isdisjoint(totals):
        return {}
    work, on_gpu = totals.get("work_seconds", 0), sums.get("with_gpu", 0)
    is_of_gpus = "with_gpu_energy" in sums and "with_node_energy" not in sums
    return {
        "partial_gpu_time": _falls_short(sums, "with_gpu_time", on_gpu),
        "partial_energy": _falls_short(
            sums, "with_energy", on_gpu - sums.get("with_idle_gpu", 0) if is_of_gpus else work
        ),
        "partial_estimate": _falls_short(sums, "with_estimate", work),
        "node_energy": "with_node_energy" in sums,
        "gpu_energy": "with_gpu_energy" in sums,
    }
