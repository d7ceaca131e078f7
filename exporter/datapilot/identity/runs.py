"""Whether two accounts are of one run."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from datapilot.identity.allocations import LONGEST_SILENCE_SECONDS, is_undated
from datapilot.identity.facts import Facts, best_statement, span_of
from datapilot.identity.labels import Weight
from datapilot.identity.match import holds_all_of, is_extract, is_same_job
from datapilot.identity.outcome import combine
from datapilot.identity.times import CLOCK_SLACK_SECONDS, WIDEST_ZONE_GAP_SECONDS
from datapilot.model.records import Job, Quality, RunTable

SHORTENED_FIGURE = 0.005
"""A spreadsheet may have shortened a large figure to three digits."""
_TELLING_TOTALS = ("work_seconds", "read_bytes", "written_bytes")


class Account(NamedTuple):
    """A stored run, or an arriving one."""

    facts: Facts
    jobs: Sequence[Job]

    @property
    def unmet_totals(self) -> RunTable | None:
        """The run table that describes it, while its jobs are still to come."""
        table = self.facts.table
        return table if table and table.totals is not None and len(self.jobs) < (table.jobs or 1) else None

    @property
    def may_be_resuming(self) -> bool:
        """A live run's first jobs, if they are cached, are just those of the launch that it resumes."""
        return bool(self.facts.run_id) and not self.facts.source and all(job.status == "cached" for job in self.jobs)

    @property
    def is_undated(self) -> bool:
        return bool(self.jobs) and all(map(is_undated, self.jobs))

    def with_jobs(self, more: Sequence[Job]) -> "Account":
        by_id = {job.id: job for job in self.jobs}
        for job in more:
            # A job's likeness arrives after its figures.
            known = by_id.get(job.id, job)
            by_id[job.id] = known._replace(likeness=known.likeness or job.likeness)
        return self._replace(jobs=list(by_id.values()))


def key_of(job: Job) -> str:
    """The key by which a run table names a job."""
    return (job.watched_by and job.allocation) or job.fingerprint or job.likeness or job.id


def is_addressed(stored: Facts, arrived: Facts) -> bool:
    """Whether an account gives the run's id or, where it has none, the run's name."""
    return stored.run_id == arrived.run_id if arrived.run_id else stored.answers_to(arrived.name.value)


def are_namesakes(stored: Facts, arrived: Facts) -> bool:
    """Two names that nobody gave mean nothing."""
    return (arrived.is_named or stored.is_named) and stored.answers_to(arrived.name.value)


def keepers(holders: Mapping[int, Facts], arrived: Account) -> list[int]:
    """Of the runs that hold some of the account's jobs, those that keep them, whatever becomes of its others."""
    facts = arrived.facts
    firmer = [run for run, stored in holders.items() if stored.grip > facts.grip and not are_namesakes(stored, facts)]
    if facts.grip == Weight.DEFAULT and holders and arrived.is_undated:
        # It is no sign that the runs which it fits are one, so it joins only the newest.
        return firmer + sorted(holders.keys() - firmer)[:-1]
    return firmer


def is_one_execution(stored: Job, arrived: Job) -> bool:
    """Only one launch ever ran a given job. A task's own files do not say which."""
    return arrived.status != "cached" and not stored.provisional and is_same_job(stored, arrived)


def must_stay_apart(one: Facts, other: Facts) -> bool:
    """Such runs may still hold the same jobs, and then the means take one of them."""
    if one.run_id and other.run_id:
        return one.run_id != other.run_id
    # One `datapilot run` may hold several launches.
    if one.launch and other.launch and one.launch != other.launch and not (one.run_id or other.run_id):
        return True
    return _are_named_apart(one, other)


def are_told_apart(one: Facts, other: Facts) -> bool:
    """Whether the user has said that these are two runs, by their names or by their labels."""
    return _are_named_apart(one, other) or one.contradicts(other.claims)


def _are_named_apart(one: Facts, other: Facts) -> bool:
    are_both_named_by_user = min(one.name.weight, other.name.weight) >= Weight.FLAG
    return are_both_named_by_user and not (one.answers_to(other.name.value) or other.answers_to(one.name.value))


def may_join_two_runs(arrived: Account, second: Account) -> bool:
    """A file's first rows can be those of two launches, and so can an extract. Neither makes the two one."""
    if not (arrived.facts.source and arrived.jobs and second.jobs):
        return True
    return not is_extract(arrived.jobs[0]) and holds_all_of(arrived.jobs, second.jobs)


def look_like_one_run(stored: Account, arrived: Account) -> bool:
    if not (stored.unmet_totals or arrived.unmet_totals):
        is_loose = not stored.facts.whole and arrived.facts.table is None
        if is_loose or stored.may_be_resuming or arrived.may_be_resuming:
            return False
    for totals, other in ((stored, arrived), (arrived, stored)):
        if (table := totals.unmet_totals) and _totals_describe(table, totals.facts, other):
            return True
    if arrived.facts.table and arrived.facts.table.typed and stored.facts.table and stored.facts.table.typed:
        return _typed_alike(stored, arrived)
    return _one_holds_other(stored, arrived)


def _one_holds_other(one: Account, other: Account) -> bool:
    return holds_all_of(one.jobs, other.jobs) or holds_all_of(other.jobs, one.jobs)


def _typed_alike(stored: Account, arrived: Account) -> bool:
    """Typed figures are round and repeat, so like runs are still two if their names or labels say so."""
    old, new = stored.facts, arrived.facts
    is_named_alike = new.is_named and old.answers_to(new.name.value)
    is_renamed = old.is_named and new.is_named and not is_named_alike
    own_word = {name: claim for name, claim in new.claims.items() if claim.weight == Weight.SOURCE}
    if (is_renamed and new.name.weight == Weight.SOURCE) or (not is_named_alike and old.contradicts(own_word)):
        return False
    mine, theirs = ({job.likeness for job in side.jobs} for side in (stored, arrived))
    is_elsewhere = old.contradicts(new.claims)
    if old.source != new.source:
        has_times = any(job.began_at for job in arrived.jobs)
        return (has_times or not is_elsewhere) and _one_holds_other(stored, arrived)
    # New flags correct the labels of the same rows. With new rows as well, the file was used again for another run.
    if is_renamed or (is_elsewhere and not is_named_alike):
        return bool(mine) and mine == theirs
    # A table that its author corrected is still of the same run, while some row is as it was.
    return not mine.isdisjoint(theirs)


def share_a_job(one: Account, other: Account) -> bool:
    """Whether two runs that do not look like one still count some job twice."""
    for mine, theirs in ((one, other), (other, one)):
        # A wrapper takes a likeness from the file that describes its job, so this is no chance.
        likenesses = {job.likeness for job in mine.jobs if job.likeness and job.quality == Quality.MEASURED}
        if not likenesses.isdisjoint(job.likeness for job in theirs.jobs):
            return True
        named = mine.facts.table and not mine.jobs and mine.facts.table.job_key
        if any(job.provisional and job.fingerprint == named for job in theirs.jobs if named):
            return True
    return False


def _totals_describe(table: RunTable, facts: Facts, other: Account) -> bool:
    stated = facts.statements["table"]
    began = best_statement(other.facts.statements).started_at or span_of(other.jobs)[0]
    is_named_alike = other.facts.answers_to(facts.name.value) or facts.answers_to(other.facts.name.value)
    is_elsewhere = other.facts.contradicts(facts.claims)
    # Each provider may have a table of its own, with a run of this name.
    if is_elsewhere and not table.job_key and facts.source != other.facts.source:
        return False
    if is_named_alike and (
        facts.source == other.facts.source or abs((stated.started_at or math.inf) - (began or 0)) < 1
    ):
        return True
    is_zoneless = any(job.quality <= Quality.ROUNDED for job in other.jobs[:1])
    slack = WIDEST_ZONE_GAP_SECONDS if is_zoneless else CLOCK_SLACK_SECONDS
    if began and stated.started_at:
        # A scheduler's ids repeat, so a run that was exported while it ran cannot claim every later job of its id.
        latest = stated.ended_at or stated.started_at + LONGEST_SILENCE_SECONDS
        if not stated.started_at - slack <= began <= latest + slack:
            return False
    if other.jobs:
        counts: Mapping[str, int] = Counter(job.status for job in other.jobs)
        totals = combine(job.measures for job in other.jobs)
        holds_key = any(key_of(job) == table.job_key for job in other.jobs)
    else:
        theirs = other.facts.table or RunTable()
        counts, totals = theirs.jobs_by_status, dict(theirs.totals or {})
        holds_key = bool(table.job_key) and theirs.job_key == table.job_key
    # Only one launch ever ran a given task, though the launch that resumes it lists it too.
    cached = table.jobs_by_status.get("cached", 0)
    if counts.get("cached", 0) == cached and any(_ran_under(table.job_key, job) for job in other.jobs):
        return True
    # A task's own files do not tell whether it was reused.
    are_counts_alike = not table.jobs_by_status or (
        sum(counts.values()) == sum(table.jobs_by_status.values())
        and (counts.get("cached", 0) == cached or any(job.provisional for job in other.jobs))
    )
    shared = (table.totals or {}).keys() & totals.keys() & set(_TELLING_TOTALS)
    agree = all(math.isclose(totals[c], (table.totals or {})[c], rel_tol=SHORTENED_FIGURE) for c in shared)
    # Typed totals name no job. Runs of one campaign may start together and read alike, so any other sign parts them.
    is_pointed_at = holds_key or is_named_alike or not (table.job_key or is_elsewhere or not other.jobs)
    return is_pointed_at and are_counts_alike and agree and bool(shared or holds_key)


def _ran_under(key: str | None, job: Job) -> bool:
    """A likeness can repeat by chance, and a work folder can hold several launches."""
    is_telling = job.watched_by or (job.quality > Quality.PARTIAL and (job.fingerprint or not job.likeness))
    return bool(is_telling) and job.status != "cached" and key_of(job) == key
