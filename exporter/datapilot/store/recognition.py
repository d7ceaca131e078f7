"""Which stored runs an arriving account is of. `find` offers runs, `identity` judges them, and nothing is written."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Sequence

from datapilot.errors import InputError, excerpt
from datapilot.identity import runs as rules
from datapilot.identity.allocations import is_of_submission, is_same_attempt, is_undated, latest
from datapilot.identity.facts import Facts, FactsOf, best_statement, combined, of_file, span_of
from datapilot.identity.labels import Weight
from datapilot.identity.match import holds_all_of
from datapilot.identity.runs import Account
from datapilot.model.records import Job, Labels, Launch
from datapilot.store import find, jobs, overlaps, pruning, runs

ADOPTION_SECONDS = 600
"""How long records that only know a run's name may arrive ahead of that run's own first record."""


class Search:
    """For one account: the stored runs that are the `same`, and the `copies`, which share jobs and yet stay apart."""

    def __init__(self, db: sqlite3.Connection, facts_of: FactsOf, arrived: Account, taken: Collection[int]) -> None:
        """`taken` are the runs that other parts of the account's file are of."""
        self._db, self._facts_of, self._arrived, self._taken = db, facts_of, arrived, taken
        self._known = arrived.facts
        """The account's facts, together with those of the same runs."""
        self.same: list[int] = []
        self.copies: list[int] = []

    def look(self, twins: find.Twins, sharing: set[int]) -> None:
        """Go by keys and likeness, and then by name. Raises InputError for a file that would spoil a run."""
        facts, arrived = self._arrived
        proven = {*find.by_identity(self._db, facts), *(run for run in twins if self._is_proven(run, twins[run]))}

        def precedence(run: int) -> tuple[bool, bool, int]:
            # Of one launch under two names, the one that has this name or id comes first.
            return not rules.is_addressed(self._facts_of(run), facts), run not in proven, run

        for run in sorted({*proven, *find.look_alikes(self._db, facts, arrived, sharing)}, key=precedence):
            if run in proven:
                self._admit(run)
            elif not self._needs_proof(run):
                self._compare(run)
        for run in self._adopted() if facts.whole else self._joined():
            self._admit(run)
        if facts.whole and facts.source:
            self._refuse_taken_name(facts.source)
            self._refuse_part_of_run(facts.source)
            self._refuse_two_runs(facts.source)

    def _admit(self, run: int) -> None:
        if run in self.same or run in self.copies:
            return
        stored = self._facts_of(run)
        cannot_merge = self.same and (stored.pruned or self._facts_of(self.same[0]).pruned)
        if run in self._taken or cannot_merge or rules.must_stay_apart(stored, self._known):
            self.copies.append(run)
        else:
            self.same.append(run)
            self._known = combined(stored, self._known)

    def _is_proven(self, run: int, pairs: find.Pairs) -> bool:
        """Whether the jobs that a run shares with the account make the two one."""
        stored, facts = self._facts_of(run), self._arrived.facts
        if stored.whole and facts.whole:
            return any(rules.is_one_execution(row.as_observed, job) for row, job in pairs)
        if stored.grip == facts.grip == Weight.DEFAULT:
            # An undated job may lie in the wrong run. It moves here by itself, and does not bring that run along.
            return not all(is_undated(row.job) for row, _ in pairs) or self._is_of_same_place(run)
        return rules.are_namesakes(stored, facts)

    def _needs_proof(self, run: int) -> bool:
        """Whether it would mean nothing if a run looked like the account."""
        stored, facts = self._facts_of(run), self._arrived.facts
        if facts.run_id and stored.run_id:
            return True
        if facts.table is None:
            return False
        # A table gives each run once, and says itself which of them share jobs. The rest only read alike.
        is_of_another_row = stored.table is not None and not stored.answers_to(facts.name.value)
        return run in self._taken or (bool(self.same) and (facts.table.typed or is_of_another_row))

    def _compare(self, run: int) -> None:
        stored, own = Account(self._facts_of(run), jobs.of_run(self._db, run)), self._account_so_far()
        is_one_too_many = self.same and not rules.may_join_two_runs(self._arrived, stored)
        if not is_one_too_many and rules.look_like_one_run(stored, own):
            self._admit(run)
        elif rules.share_a_job(stored, own):
            self.copies.append(run)

    def _account_so_far(self) -> Account:
        """A file's jobs speak for themselves. Totals and live records take on the jobs of the run that they found."""
        facts, arrived = self._arrived
        if not self.same or (facts.source and arrived):
            return Account(self._known, arrived)
        return Account(self._known, jobs.of_run(self._db, self.same[0])).with_jobs(arrived)

    def _adopted(self) -> list[int]:
        """For a whole launch: the runs that only gathered under its name."""
        facts, arrived = self._arrived
        if self.same and not facts.source:
            return []
        began = best_statement(facts.statements).started_at or span_of(arrived)[0]
        return gathered_under(self._db, self._facts_of, self._known, began)

    def _joined(self) -> list[int]:
        """For loose jobs: the run that their name or place leads to, if there is one."""
        if self.same and self._arrived.is_undated:
            return []
        arrived, nearby = self._arrived.jobs, self._nearby()
        # A job stays in the run where it began, although a newer one now has the name.
        holders = find.holding(self._db, nearby, arrived[0].id) if arrived and len(nearby) > 1 else []
        first = next(filter(self._is_of_same_place, (*holders, *nearby)), None)
        return [] if first is None or (self.same and first in holders) else [first]

    def _nearby(self) -> list[int]:
        facts, arrived = self._arrived
        if not facts.is_named and facts.source and not (arrived and arrived[0].watched_by):
            return [run for run in find.from_source(self._db, facts.source) if not self._facts_of(run).whole]
        found = find.namesakes(self._db, facts.name.value)
        if not facts.is_named and arrived and arrived[0].allocation:
            # The run of its allocation's other commands may have got its name from a table.
            found += [run for run in find.beside_in_allocation(self._db, arrived[0]) if self._facts_of(run).table]
        return found

    def _is_of_same_place(self, run: int) -> bool:
        """Jobs of one name and one place are one run. Another cluster's job may have the same id."""
        stored, (facts, arrived) = self._facts_of(run), self._arrived
        if facts.is_named:
            return not stored.contradicts(facts.claims)
        if not (arrived and arrived[0].allocation):
            return True
        some = find.sample_of(self._db, run)
        return is_of_submission(arrived[0], some) if some else not stored.whole

    def _refuse_taken_name(self, source: str) -> None:
        facts = self._arrived.facts
        name = facts.name.value
        if self.same and (facts.name.weight != Weight.FLAG or self._facts_of(self.same[0]).answers_to(name)):
            return
        if facts.is_named and runs.named(self._db, name) not in (None, *self.same):
            cause = f"the run {excerpt(name)} already holds other jobs, and adding these would merge two runs"
            cause = f"the ledger has another run called {excerpt(name)}" if facts.table else cause
            raise InputError(source, f"{cause}. Choose another name, or remove that run with `datapilot runs delete`")

    def _refuse_part_of_run(self, source: str) -> None:
        facts, arrived = self._arrived
        all_jobs = (facts.table and facts.table.jobs) or 0
        if 0 < len(arrived) < all_jobs and not any(jobs.rows_of_run(self._db, run, limit=1) for run in self.same):
            raise InputError(
                source,
                f"holds {len(arrived):,} of the {all_jobs:,} jobs of the run {excerpt(facts.name.value)}, whose totals"
                " would be too low. Export it whole, or remove the run_jobs column to take these as a whole run",
            )

    def _refuse_two_runs(self, source: str) -> None:
        """The parent of two runs' folders holds them both. Taken as one run, it would spoil the first for good."""
        if not self.same or self._arrived.facts.table:
            return
        db, (run, *others) = self._db, (*self.same, *self.copies)
        for other in others:
            if rules.are_told_apart(self._facts_of(run), self._facts_of(other)) and other not in overlaps.of_run(
                db, run
            ):
                mine, theirs = jobs.of_run(db, run), jobs.of_run(db, other)
                if mine and theirs and holds_all_of(self._arrived.jobs, [*mine, *theirs]):
                    names = " and ".join(excerpt(runs.labels_of(db, one).run) for one in sorted((run, other)))
                    raise InputError(source, f"holds the jobs of two runs, {names}. Import each by itself")


def twins_of(db: sqlite3.Connection, facts_of: FactsOf, arrived: Account) -> find.Twins:
    """Of different allocations that a record fits, it means the latest, and first one in the run that it names."""
    found = find.twins(db, arrived.jobs)
    fitting: dict[str, list[Job]] = defaultdict(list)
    in_named_run: dict[str, list[Job]] = defaultdict(list)
    for run, pairs in found.items():
        for row, job in pairs:
            (in_named_run if rules.are_namesakes(facts_of(run), arrived.facts) else fitting)[job.id].append(row.job)

    def is_meant(row: jobs.Row, job: Job) -> bool:
        meant = latest(in_named_run[job.id] or fitting[job.id])
        return not job.watched_by or row.job is meant or is_same_attempt(row.job, meant)

    return {run: kept for run, pairs in found.items() if (kept := [pair for pair in pairs if is_meant(*pair)])}


def gathered_under(db: sqlite3.Connection, facts_of: FactsOf, facts: Facts, began: float | None = None) -> list[int]:
    """The runs that are only loose records under the name that this run has, and that belong to it."""
    loose = find.namesakes(db, facts.name.value, only_loose=True) if facts.is_named else []
    return [run for run in loose if _belongs_to(db, run, facts_of(run), facts, began)]


def _belongs_to(db: sqlite3.Connection, run: int, loose: Facts, facts: Facts, began: float | None) -> bool:
    if not loose.is_named or loose.contradicts(facts.claims):
        return False
    is_named_by_wrappers = loose.name.weight > Weight.FLAG
    if not (is_named_by_wrappers and facts.whole):
        return not (facts.run_id and began and _ended_before(jobs.of_run(db, run), began))
    if facts.source:
        # A file takes in daemons' readings and file sizes, but no wrapped jobs that only share its name.
        return not jobs.rows_of_run(db, run, limit=1)
    # Jobs from before the run began are of an earlier run that had the name.
    if began and best_statement(facts.statements).started_at and _began_before(jobs.of_run(db, run), began):
        return False
    return (runs.heard_at(db, run) or 0) > time.time() - ADOPTION_SECONDS


def _ended_before(some: Sequence[Job], moment: float) -> bool:
    return (span_of(some)[1] or moment) < moment


def _began_before(some: Sequence[Job], moment: float) -> bool:
    return any(job.started_at and job.started_at < moment for job in some)


def holds_all(db: sqlite3.Connection, run: int, launch: Launch) -> bool:
    """Whether a file describes this run, and no other."""
    if pruning.without_pruned(db, of_file(launch, Labels()), launch.jobs) == (run, []):
        return True
    return holds_all_of([row.as_observed for row in jobs.rows_of_run(db, run)], launch.jobs)
