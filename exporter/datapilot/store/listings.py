"""Short cuts for a cluster's listing, nearly all of whose jobs are either new to the ledger or known as they stand.

`Writer` would come to the same result one run at a time, and take several times as long.
"""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from datapilot.identity.facts import Facts, combined, with_loan
from datapilot.model.records import Launch
from datapilot.store import find, pruning, settle
from datapilot.store.write import Writer

LAUNCHES_PER_QUERY = 2000


def write_plain_cases(
    db: sqlite3.Connection, writer: Writer, launches: Sequence[Launch], all_facts: Sequence[Facts]
) -> dict[int, int]:
    """The run of each launch that is done with, by its place in the list."""
    if len(launches) < 2 or not all(launch.fragment and _are_allocations(launch) for launch in launches):
        return {}
    listed = [job for launch in launches for job in launch.jobs]
    names = [facts.name.value for facts in all_facts]
    keys = [_keys(name, launch) for name, launch in zip(names, launches, strict=True)]
    known = find.known_keys(db, listed, names)
    known.update(job.allocation or "" for job in pruning.that_ran_pruned_tasks(db, listed))
    shared = known | {key for key, count in Counter(chain.from_iterable(keys)).items() if count > 1}

    placed: dict[int, int] = {}
    met_before = [place for place, own in enumerate(keys) if not known.isdisjoint(own)]
    for first in range(0, len(met_before), LAUNCHES_PER_QUERY):
        some = {place: launches[place] for place in met_before[first : first + LAUNCHES_PER_QUERY]}
        holders = _holders(db, some).items()
        placed |= {place: run for place, run in holders if _says_nothing_new(all_facts[place], writer.facts(run))}

    if strangers := [place for place, own in enumerate(keys) if shared.isdisjoint(own)]:
        new = [settle.NewRun(names[place], all_facts[place], launches[place].jobs) for place in strangers]
        placed |= zip(strangers, writer.write_apart(new, known), strict=True)
    return placed


def _are_allocations(launch: Launch) -> bool:
    return bool(launch.jobs) and all(job.watched_by for job in launch.jobs)


def _keys(name: str, launch: Launch) -> list[str]:
    return [name, *[key for job in launch.jobs for key in (job.scheduler_job, job.array_task) if key]]


def _holders(db: sqlite3.Connection, launches: dict[int, Launch]) -> dict[int, int]:
    """The one run, if there is one, that has already been told of all of a launch's jobs in just these words."""
    rows = find.allocations_around(db, [job for launch in launches.values() for job in launch.jobs])
    heard = {(job.id, job.quality, job.watched_by): (run, job) for run, row in rows for job in row.observations}
    holders = {}
    for place, launch in launches.items():
        found = [heard.get((job.id, job.quality, job.watched_by), (0, None)) for job in launch.jobs]
        if found == [(found[0][0], job) for job in launch.jobs]:
            holders[place] = found[0][0]
    return holders


def _says_nothing_new(arrived: Facts, stored: Facts) -> bool:
    if stored.answers_to(arrived.name.value):
        return combined(stored, arrived) == stored
    return stored.grip > arrived.grip and with_loan(stored, arrived) == stored
