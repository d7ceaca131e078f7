"""Traces that only repeat the tasks of another."""

import os
from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from datapilot.errors import InputError
from datapilot.identity.times import rounding_seconds
from datapilot.readers.nextflow import carbon, fields, report, task, trace
from datapilot.tables.source import ReadOptions, Source

_BARE, _TELLING = range(2)


def repeats_among(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each trace that cannot identify its tasks, with the better file that holds them all.

    A trace with hashes or times of day is not among them: the ledger knows its jobs when it meets them again.
    """
    files = [path for path in paths if len(paths) > 1 and path.name != task.FILE_NAME]
    ranks = {path: rank for path in files if (rank := _rank(path)) is not None}
    tasks = cache(_work_by_name)
    found = {}
    for path in (path for path, rank in ranks.items() if rank < _TELLING):
        better = (other for other, rank in ranks.items() if rank > ranks[path])
        if holder := next((other for other in better if _holds(tasks(other), tasks(path))), None):
            found[path] = holder
    return found


def _rank(path: Path) -> int | None:
    source = Source(path)
    with suppress(InputError):
        if os.path.isfile(path) and (header := trace.header_of(source.head)) and not carbon.recognises(source):
            return _BARE if {"hash", *fields.INSTANTS}.isdisjoint(header.names) else _TELLING
        if os.path.isfile(path) and report.recognises(source):
            return _TELLING
    return None


def _work_by_name(path: Path) -> dict[str, list[float]]:
    source = Source(path)
    found: dict[str, list[float]] = {}
    with suppress(InputError):
        for job in (report if report.recognises(source) else trace).read(source, ReadOptions())[0].jobs:
            if "work_seconds" in job.measures:
                insort(found.setdefault(job.name, []), job.measures["work_seconds"])
    return found


def _holds(whole: dict[str, list[float]], part: dict[str, list[float]]) -> bool:
    """Names repeat in every launch of a pipeline, but not together with each task's Work."""

    def has(name: str, work: float) -> bool:
        theirs, slack = whole.get(name, []), rounding_seconds(work)
        return bisect_left(theirs, work - slack) < bisect_right(theirs, work + slack)

    return bool(part) and all(has(name, work) for name, works in part.items() for work in works)
