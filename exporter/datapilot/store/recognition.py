"""Which stored runs an arriving account is of. This only reads."""

import sqlite3
import time
from collections.abc import Callable, Collection, Sequence

from datapilot.errors import InputError, excerpt
from datapilot.identity.allocations import are_related
from datapilot.identity.facts import Facts, best_statement, combined, of_file, span_of
from datapilot.identity.labels import Weight, contradict
from datapilot.identity.match import holds_all_of, is_extract, is_same_job
from datapilot.identity.runs import Account, are_told_apart, look_like_one_run, must_stay_apart, share_a_job
from datapilot.model.records import Job, Labels, Launch
from datapilot.store import find, jobs, overlaps, pruning, runs
from datapilot.store.jobs import Row

ADOPTION_SECONDS = 600
"""How long records that only know a run's name may arrive ahead of that run's own first record."""


class Recognition:
    """`facts` gives a stored run's facts."""

    def __init__(self, db: sqlite3.Connection, facts: Callable[[int], Facts]) -> None:
        self._db, self._facts = db, facts

    def firmer_runs(self, facts: Facts, twins: find.Twins) -> list[int]:
        """The runs that keep those of the arriving jobs which they hold."""
        return [run for run in twins if self._facts(run).grip > facts.grip and not self._is_namesake(run, facts)]

    def _is_namesake(self, run: int, facts: Facts) -> bool:
        return (facts.is_named or self._facts(run).is_named) and self._facts(run).answers_to(facts.name.value)

    def same_runs(
        self, facts: Facts, arrived: Sequence[Job], twins: find.Twins, sharing: set[int], taken: Collection[int]
    ) -> tuple[list[int], list[int]]:
        """The runs that are this one, and those that hold some of its jobs and yet stay apart."""
        same: list[int] = []
        copies: list[int] = []
        known = facts

        def admit(run: int) -> None:
            nonlocal known
            if run in same or run in copies:
                return
            is_frozen = same and (self._facts(run).pruned or self._facts(same[0]).pruned)
            if run in taken or is_frozen or must_stay_apart(self._facts(run), known):
                copies.append(run)
            else:
                same.append(run)
                known = combined(self._facts(run), known)

        proven = {
            *find.by_identity(self._db, facts),
            *(run for run in twins if self._is_proven(run, facts, twins[run])),
        }
        candidates = {*proven, *find.look_alikes(self._db, facts, arrived, sharing)}
        # Of one launch under two names, the one that has this name or id comes first.
        for run in sorted(candidates, key=lambda run: (not self._answers(run, facts), run not in proven, run)):
            if run in proven:
                admit(run)
                continue
            if (facts.run_id and self._facts(run).run_id) or (_is_typed(facts) and same):
                continue
            # A table gives each run once, and says itself which of them share jobs. The rest only read alike.
            if facts.table and (run in taken or (same and self._is_other_tabled_run(run, facts))):
                continue
            stored = self._account(run)
            # Totals that have found their jobs look for no others.
            stands_alone = not same or (facts.source and arrived)
            own = Account(known, arrived) if stands_alone else self._account(same[0], known, arrived)
            # A file's first rows can be those of two launches, which that does not make one.
            is_second_match = bool(same and stored.jobs and arrived and facts.source)
            # Nor does an extract that fits two.
            is_distinctive = not is_second_match or (not is_extract(arrived[0]) and holds_all_of(arrived, stored.jobs))
            if is_distinctive and self._look_alike(stored, own):
                admit(run)
            elif share_a_job(stored, own):
                copies.append(run)
        for run in self._by_name(known, facts, arrived, is_found=bool(same)):
            admit(run)
        self._check(facts, arrived, same)
        if same and facts.whole and facts.source and not facts.table:
            self._refuse_to_fuse(facts.source, arrived, same[0], [*same[1:], *copies])
        return same, copies

    def _refuse_to_fuse(self, source: str, arrived: Sequence[Job], run: int, others: Sequence[int]) -> None:
        """The parent of two runs' folders holds them both. Taken as one run, it would spoil the first for good."""
        for other in others:
            if are_told_apart(self._facts(run), self._facts(other)) and other not in overlaps.of_run(self._db, run):
                mine, theirs = jobs.of_run(self._db, run), jobs.of_run(self._db, other)
                if mine and theirs and holds_all_of(arrived, [*mine, *theirs]):
                    names = " and ".join(excerpt(runs.labels_of(self._db, one).run) for one in sorted((run, other)))
                    raise InputError(source, f"holds the jobs of two runs, {names}. Import each by itself")

    def _answers(self, run: int, facts: Facts) -> bool:
        stored = self._facts(run)
        return stored.run_id == facts.run_id if facts.run_id else stored.answers_to(facts.name.value)

    def _is_other_tabled_run(self, run: int, facts: Facts) -> bool:
        stored = self._facts(run)
        return stored.table is not None and not stored.answers_to(facts.name.value)

    def _is_proven(self, run: int, facts: Facts, pairs: list[tuple[Row, Job]]) -> bool:
        stored = self._facts(run)
        if stored.whole and facts.whole:
            # Only one launch ever ran a given job. A task's own files do not say which.
            return any(
                job.status != "cached" and not row.job.provisional and is_same_job(row.as_observed, job)
                for row, job in pairs
            )
        return self._is_namesake(run, facts) or stored.grip == facts.grip == Weight.DEFAULT

    def _account(self, run: int, facts: Facts | None = None, more: Sequence[Job] = ()) -> Account:
        by_id = {job.id: job for job in jobs.of_run(self._db, run)}
        for job in more:
            # A job's likeness arrives after its figures.
            known = by_id.get(job.id, job)
            by_id[job.id] = known._replace(likeness=known.likeness or job.likeness)
        return Account(facts or self._facts(run), list(by_id.values()))

    @staticmethod
    def _look_alike(stored: Account, arrived: Account) -> bool:
        has_totals = bool(stored.unmet_totals or arrived.unmet_totals)
        # A live run's first jobs, if they are cached, are just those of the launch that it resumes.
        is_undecided = any(
            side.facts.run_id and not side.facts.source and all(job.status == "cached" for job in side.jobs)
            for side in (stored, arrived)
        )
        may_be_one = has_totals or (not is_undecided and (stored.facts.whole or arrived.facts.table is not None))
        return may_be_one and look_like_one_run(stored, arrived)

    def _by_name(self, known: Facts, facts: Facts, arrived: Sequence[Job], *, is_found: bool) -> list[int]:
        if facts.whole:
            began = best_statement(facts.statements).started_at or span_of(arrived)[0]
            return [] if is_found and not facts.source else self.gathered_under(known, began)
        namesakes = find.namesakes(self._db, facts.name.value)
        if not facts.is_named and facts.source and not (arrived and arrived[0].watched_by):
            namesakes = [run for run in find.from_source(self._db, facts.source) if not self._facts(run).whole]
        elif not facts.is_named and arrived and arrived[0].allocation:
            # The run of its allocation's other commands may have got its name from a table.
            namesakes += [run for run in find.beside_in_allocation(self._db, arrived[0]) if self._facts(run).table]
        # A job stays in the run where it began, although a newer one now has the name.
        holders = find.holding(self._db, namesakes, arrived[0].id) if arrived and len(namesakes) > 1 else []
        fitting = (run for run in (*holders, *namesakes) if self._gathers(run, facts, arrived))
        first = next(fitting, None)
        return [] if first is None or (is_found and first in holders) else [first]

    def _gathers(self, run: int, facts: Facts, arrived: Sequence[Job]) -> bool:
        """Jobs of one name and one place are one run. Another cluster's job may have the same id."""
        stored = self._facts(run)
        if facts.is_named or not (arrived and arrived[0].allocation):
            return not facts.is_named or not contradict(stored.claims, stored.edits, facts.claims)
        some = [row.as_observed for row in jobs.rows_of_run(self._db, run, limit=find.CLOSEST_RUNS)]
        return any(are_related(other, arrived[0]) for other in some) if some else not stored.whole

    def gathered_under(self, facts: Facts, began: float | None = None) -> list[int]:
        """Runs that only gathered under the name that this one has."""

        def belongs(run: int) -> bool:
            stored = self._facts(run)
            if not stored.is_named or contradict(stored.claims, stored.edits, facts.claims):
                return False
            if stored.name.weight <= Weight.FLAG or not facts.whole:
                return not (began and facts.run_id and (span_of(jobs.of_run(self._db, run))[1] or began) < began)
            if facts.source:
                return not jobs.rows_of_run(self._db, run, limit=1)
            # Jobs from before the run began are of an earlier run that had the name.
            starts = [job.started_at for job in jobs.of_run(self._db, run) if job.started_at]
            is_recent = (runs.heard_at(self._db, run) or 0) > time.time() - ADOPTION_SECONDS
            is_earlier = began and best_statement(facts.statements).started_at and min(starts, default=began) < began
            return is_recent and not is_earlier

        namesakes = find.namesakes(self._db, facts.name.value, only_loose=True) if facts.is_named else []
        return list(filter(belongs, namesakes))

    def _check(self, facts: Facts, arrived: Sequence[Job], same: list[int]) -> None:
        if not (facts.whole and facts.source):
            return
        name, table = facts.name.value, facts.table
        is_new_name = not same or (facts.name.weight == Weight.FLAG and not self._facts(same[0]).answers_to(name))
        if facts.is_named and is_new_name and runs.named(self._db, name) not in (None, *same):
            cause = f"the run {excerpt(name)} already holds other jobs, and adding these would merge two runs"
            cause = f"the ledger has another run called {excerpt(name)}" if table else cause
            raise InputError(
                facts.source, f"{cause}. Choose another name, or remove that run with `datapilot runs delete`"
            )
        is_part = table is not None and 0 < len(arrived) < (table.jobs or 0)
        if is_part and not any(jobs.rows_of_run(self._db, run, limit=1) for run in same):
            raise InputError(
                facts.source,
                f"holds {len(arrived):,} of the {table and table.jobs:,} jobs of the run {excerpt(name)}, whose totals"
                " would be too low. Export it whole, or remove the run_jobs column to take these as a whole run",
            )


def holds_all(db: sqlite3.Connection, run: int, launch: Launch) -> bool:
    """Whether a file describes this run, and no other."""
    if pruning.without_pruned(db, of_file(launch, Labels()), launch.jobs) == (run, []):
        return True
    return holds_all_of([row.as_observed for row in jobs.rows_of_run(db, run)], launch.jobs)


def _is_typed(facts: Facts) -> bool:
    return facts.table is not None and facts.table.typed
