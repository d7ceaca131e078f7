"""Slurm measures the energy of whole nodes, so a job that shared one is charged with its neighbours' too."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from math import inf

from datapilot.model.records import OPEN_JOB_STATUSES, Job

MAX_NODES = 100_000
_HOST = re.compile(r"(?:[^,\[]|\[[^\]]*\])+")
_RANGE = re.compile(r"(\d{1,9})-(\d{1,9})")


def drop_shared_energy(runs: Sequence[list[Job]], node_lists: Mapping[str, str]) -> int:
    """Take the energy off each job that had another of the listing on one of its nodes, and say how many lost it."""
    by_node = defaultdict(list)
    for run, jobs in enumerate(runs):
        for place, job in enumerate(jobs):
            if job.started_at and job.node:
                work = inf if job.status in OPEN_JOB_STATUSES else job.measures.get("work_seconds", 0)
                stay = (job.started_at, job.ended_at or job.started_at + work, job.allocation, (run, place))
                for node in islice(_nodes_in(node_lists.get(job.id, job.node)), MAX_NODES):
                    by_node[job.cluster, node].append(stay)
    shared = set()
    for stays in by_node.values():
        held_until, holder, holder_at = 0.0, None, (0, 0)
        for started_at, ended_at, allocation, at in sorted(stays):
            if started_at < min(held_until, ended_at) and allocation != holder:
                shared |= {at, holder_at}
            if ended_at >= held_until:
                held_until, holder, holder_at = ended_at, allocation, at
    charged = [(run, place) for run, place in shared if "energy_joules" in runs[run][place].measures]
    for run, place in charged:
        measures = {column: value for column, value in runs[run][place].measures.items() if column != "energy_joules"}
        runs[run][place] = runs[run][place]._replace(measures=measures)
    return len(charged)


def _nodes_in(node_list: str) -> Iterator[str]:
    """From such as `elm[01-03,07],oak1`."""
    for host in _HOST.findall(node_list):
        parts = re.split(r"[\[\]]", host)
        choices = [islice(_numbers_in(part), MAX_NODES) if n % 2 else [part] for n, part in enumerate(parts)]
        yield from map("".join, product(*choices))


def _numbers_in(ranges: str) -> Iterator[str]:
    for part in ranges.split(","):
        if found := _RANGE.fullmatch(part):
            yield from (str(n).zfill(len(found[1])) for n in range(int(found[1]), int(found[2]) + 1))
        else:
            yield part
