"""Slurm measures the energy of whole nodes, so a job that shared one is charged with its neighbours' too."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, product
from math import inf

from datapilot.readers.slurm.entries import Entry

MAX_NODES = 100_000
_HOST = re.compile(r"(?:[^,\[]|\[[^\]]*\])+")
_RANGE = re.compile(r"(\d{1,9})-(\d{1,9})")


def without_shared_energy(entries: Sequence[Entry]) -> tuple[Sequence[Entry], int]:
    """Also says how many jobs lost their energy, because another of the listing ran on one of their nodes meanwhile."""
    if not any(entry.energy_joules for entry in entries):
        return entries, 0
    by_node = defaultdict(list)
    for place, (job, *_) in enumerate(entries):
        if job.started_at and job.nodes:
            ended_at = job.ended_at or (job.started_at + (job.elapsed_seconds or 0) if job.has_ended else inf)
            for node in islice(_nodes_in(job.nodes), MAX_NODES):
                by_node[job.cluster, node].append((job.started_at, ended_at, place))
    shared = set()
    for stays in by_node.values():
        held_until, holder = 0.0, 0
        for started_at, ended_at, place in sorted(stays):
            # Listings that were joined repeat a job.
            if (
                started_at < min(held_until, ended_at)
                and entries[place].allocation.key != entries[holder].allocation.key
            ):
                shared |= {place, holder}
            held_until, holder = max((held_until, holder), (ended_at, place))
    kept = [entry._replace(energy_joules=None) if place in shared else entry for place, entry in enumerate(entries)]
    return kept, sum(bool(entries[place].energy_joules) for place in shared)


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
