"""The one way by which jobs and facts enter the ledger. `identity` decides; this module moves the rows."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce

from datapilot.identity import allocations
from datapilot.identity.facts import Facts, combined, with_edits_of, with_loan, with_tasks
from datapilot.identity.match import paired
from datapilot.identity.merge import merged, observed
from datapilot.identity.runs import Account, keepers
from datapilot.model.records import OPEN_JOB_STATUSES, Job, Labels
from datapilot.store import find, jobs, overlaps, placing, pruning, runs, settle
from datapilot.store.jobs import Heard, Row
from datapilot.store.recognition import Search, gathered_under, twins_of

PLACED_AT_ONCE = 2000

Change = tuple[Row | None, Row | None]
"""A row as it was, and as it is to be."""


class Writer:
    """For one file or one batch of reports, inside the caller's transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._facts: dict[int, Facts] = {}
        self._heirs: dict[int, int] = {}
        self._touched: list[tuple[int, Row]] = []
        self.labels_before: dict[int, Labels] = {}
        self.jobs_changed = 0
        self.jobs_replaced: dict[int, int] = {}

    def facts(self, run: int) -> Facts:
        if run not in self._facts:
            self._facts[run] = runs.facts_of(self._db, run)
        return self._facts[run]

    def heir_of(self, run: int) -> int:
        """The run that this one has become part of, or else itself."""
        while run in self._heirs:
            run = self._heirs[run]
        return run

    def write(
        self, facts: Facts, arrived: Sequence[Job], heard: Mapping[str, Heard] = {}, taken: Collection[int] = ()
    ) -> int:
        """Store what one source says of one run, and return the run. It is none of `taken`. `heard` is by job id."""
        db = self._db
        pruned, arrived = pruning.without_pruned(db, facts, arrived)
        if pruned is not None and not arrived:
            return pruned
        sharing = find.runs_sharing_keys(db, arrived)
        twins = twins_of(db, self.facts, Account(facts, arrived)) if sharing else {}
        if firmer := keepers({run: self.facts(run) for run in twins}, Account(facts, arrived)):
            for holder in map(self.heir_of, firmer):
                self.set_facts(holder, with_loan(self.facts(holder), facts))
                self.add(holder, _rows([job for _, job in twins.get(holder, ())], arrived, heard))
            placed = {job.id for holder in firmer for _, job in twins[holder]}
            if not (arrived := [job for job in arrived if job.id not in placed]):
                return self._finished(max(firmer, key=lambda holder: len(twins[holder])))
            twins = twins_of(db, self.facts, Account(facts, arrived))
        search = Search(db, self.facts, Account(facts, arrived), taken)
        search.look(twins, set(map(self.heir_of, sharing)))
        same, copies = search.same, search.copies
        if same or twins or facts.source is None:
            # A live run begins with nothing stated, so that even a first record's failure is news.
            run = same[0] if same else self._create(facts if facts.source else facts._replace(statements={}), ())
            self._join(run, facts, same[1:], _rows(arrived, arrived, heard))
            self._take_twins(run, twins)
        else:
            run = self._create(with_tasks(facts, arrived), arrived)
            if sharing or any(job.watched_by for job in arrived):
                self._touched += [(run, Row(job, (job,))) for job in arrived]
        run = self._finished(run)
        overlaps.link(db, run, [*map(self.heir_of, copies), *pruning.reused_from(db, arrived)])
        overlaps.link_reuse(db, run, map(self.heir_of, sharing))
        return run

    def write_apart(self, new: Sequence[settle.NewRun], task_hashes: Collection[str]) -> Sequence[int]:
        """Store runs of allocations whose names and ids nothing else has. One that ran a known task then joins it."""
        ids = settle.create(self._db, new)
        for run, (_, facts, own) in zip(ids, new, strict=True):
            self.jobs_changed += len(own)
            if task_hashes and (hosts := [job for job in own if job.fingerprint in task_hashes]):
                self._facts[run] = facts
                self._touched += [(run, Row(job, (job,))) for job in hosts]
                if len(self._touched) >= PLACED_AT_ONCE:
                    self.finish()
        self.finish()
        return ids

    def _create(self, facts: Facts, own: Sequence[Job]) -> int:
        (run,) = settle.create(self._db, [settle.NewRun(runs.free_name(self._db, facts.name.value), facts, own)])
        self._facts[run] = facts
        self.jobs_changed += len(own)
        return run

    def _join(self, run: int, facts: Facts, others: Sequence[int], rows: Sequence[Row]) -> None:
        if self.facts(run).pruned:
            return
        if others and facts.run_id and not facts.source:
            # A live job's likeness may be what pairs it with the others' rows.
            self.add(run, rows)
        for other in others:
            self._absorb(run, self.heir_of(other))
        known = self.facts(run)
        if facts.table and facts.table.typed and known.source == facts.source and list(known.statements) == ["table"]:
            # A typed table is its run's only source, so its author's corrections stand.
            current = {row.job.id: row.job for row in rows}
            gone = [row for row in jobs.rows_of_run(self._db, run) if current.get(row.job.id) != row.job]
            self._apply(run, [(row, None) for row in gone])
            self.jobs_replaced[run] = len(gone)
            known = known._replace(table=None, statements={})
        self.set_facts(run, combined(known, facts))
        self.add(run, rows)

    def set_facts(self, run: int, facts: Facts, *, may_rename: bool = False) -> None:
        run = self.heir_of(run)
        if (before := self.facts(run)) == facts and not may_rename:
            return
        self.labels_before.setdefault(run, runs.labels_of(self._db, run))
        self._facts[run] = facts
        is_renamed = facts.name != before.name
        runs.save(
            self._db, run, facts, may_rename=may_rename or is_renamed or facts.labels().run != before.labels().run
        )
        for namesake in gathered_under(self._db, self.facts, facts) if is_renamed else ():
            self._absorb(run, self.heir_of(namesake))

    def _absorb(self, run: int, other: int) -> None:
        if other != run:
            rows, facts = jobs.rows_of_run(self._db, other), self.facts(other)
            overlaps.link(self._db, run, overlaps.of_run(self._db, other) if facts.whole else ())
            self._remove_run(other, run)
            self.set_facts(run, combined(self.facts(run), facts), may_rename=True)
            self.add(run, rows)

    def _remove_run(self, run: int, heir: int) -> None:
        runs.inherit_silence(self._db, run, heir)
        runs.delete(self._db, run, heir=heir)
        self._heirs[run] = heir

    def _take_twins(self, run: int, twins: find.Twins) -> None:
        for other, pairs in twins.items():
            if other == run or other in self._heirs:
                continue
            if self.facts(other).whole:
                # A task's own files describe it in each launch that lists it.
                fragments = [
                    job for row, _ in pairs for job in row.observations if job.provisional and not job.watched_by
                ]
                self.add(run, _rows(fragments, fragments, {}))
            else:
                self._move({other: [row.job.id for row, _ in pairs]}, run)

    def _move(self, ids_by_run: Mapping[int, Collection[str]], to: int) -> None:
        lenders = {run: self.facts(run) for run in ids_by_run if run not in self._heirs}
        for facts in lenders.values():
            self.set_facts(to, with_loan(self.facts(self.heir_of(to)), facts))
        # A loan can rename a run, which then takes in its namesakes whole.
        to = self.heir_of(to)
        lenders = {run: facts for run, facts in lenders.items() if run != to and run not in self._heirs}
        taken = {run: jobs.rows_with_ids(self._db, run, ids_by_run[run]) for run in lenders}
        for run, rows in taken.items():
            self._apply(run, [(row, None) for row in rows])
        for turn in _in_turns([row for rows in taken.values() for row in rows]):
            self.add(to, turn)
        emptied = []
        for run, facts in lenders.items():
            if not facts.whole:
                overlaps.forget(self._db, run)
            if not (jobs.rows_of_run(self._db, run, limit=1) or facts.run_id or facts.launch):
                self._remove_run(run, to)
                emptied.append(facts)
        if emptied:
            self.set_facts(to, reduce(with_edits_of, emptied, self.facts(to)), may_rename=True)

    def add(self, run: int, arrived: Sequence[Row]) -> None:
        """Merge rows into a run."""
        if not arrived or (facts := self.facts(run)).pruned:
            return
        incoming = [row.as_observed for row in arrived]
        stored = find.rows_like(self._db, run, incoming)
        twins = paired([row.as_observed for row in stored], incoming)
        is_unpaired = any(twin is None and not job.watched_by for twin, job in zip(twins, incoming, strict=True))
        # A file may know a job by other keys than these, or by none.
        if is_unpaired and facts.whole and facts.source:
            stored = jobs.rows_of_run(self._db, run)
            twins = paired([row.as_observed for row in stored], incoming)
        by_id = {row.job.id: row for row in stored}
        befores = [twin and by_id[twin.id] for twin in twins]
        changes = [(old, new) for old, row in zip(befores, arrived, strict=True) if (new := _joined(old, row)) != old]
        self._apply(run, changes)
        self._touched += [(run, row) for _, row in changes]
        self.jobs_changed += len(changes)
        self.set_facts(run, with_tasks(facts, [row.job for _, row in changes]))

    def _apply(self, run: int, changes: Sequence[Change]) -> None:
        jobs.remove(
            self._db, run, [old.job.id for old, new in changes if old and not (new and new.job.id == old.job.id)]
        )
        jobs.save(self._db, run, [new for _, new in changes if new])
        counted = [tuple(row.job if row and not row.left_out else None for row in change) for change in changes]
        if counted := [(before, now) for before, now in counted if before != now]:
            settle.note_changes(self._db, run, counted)

    def _finished(self, run: int) -> int:
        self.finish()
        return self.heir_of(run)

    def finish(self) -> None:
        """Place the allocations that the changed jobs are or ran in. Moving one touches it again."""
        changed = set()
        while self._touched:
            touched, self._touched = self._touched, []
            changed |= {run for run, _ in touched}
            self._place_allocations(touched)
        for run in set(map(self.heir_of, changed)):
            if (span := self.facts(run).task_span) is not None:
                loose = jobs.rows(self._db, f"INDEXED BY jobs_loose WHERE run = ? AND {jobs.MAY_BE_LEFT_OUT}", run)
                verdicts = ((row, row._replace(left_out=_beside_tasks(row.job, *span))) for _, row in loose)
                self._apply(run, [(old, new) for old, new in verdicts if old != new])

    def _place_allocations(self, touched: list[tuple[int, Row]]) -> None:
        fresh = [(self.heir_of(run), row.job) for run, row in touched if row.job.status != "cached"]
        rewrites: dict[int, dict[str, Change]] = defaultdict(dict)
        moves: dict[int, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for allocation in placing.around(self._db, fresh, self.facts):
            for step in placing.steps(allocation, self.facts):
                if isinstance(step, placing.Move):
                    moves[step.to][step.run].append(step.job.id)
                else:
                    rewrites[step.run][step.before.job.id] = (step.before, step.after)
        for run, changes in rewrites.items():
            self._apply(run, list(changes.values()))
        # A run that has meanwhile joined another touched its rows again, so they get their turn then.
        for to, ids_by_run in moves.items():
            self._move(ids_by_run, to)


def _rows(chosen: Sequence[Job], arrived: Sequence[Job], heard: Mapping[str, Heard]) -> list[Row]:
    """One row for each of the chosen jobs, with all that arrived of it."""
    reports: dict[str, list[Job]] = {job.id: [] for job in chosen}
    for job in arrived:
        if job.id in reports:
            reports[job.id].append(job)
    observations = [(own[0],) if len(own) == 1 else observed((), own) for own in reports.values()]
    return [Row(merged(own), own, heard.get(own[0].id, Heard())) for own in observations]


def _in_turns(rows: Sequence[Row]) -> Iterable[list[Row]]:
    """Rows from two runs may be of one job. They merge only if one is stored before the other arrives."""
    turns: dict[int, list[Row]] = defaultdict(list)
    met: Counter[str] = Counter()
    for row in rows:
        key = (row.job.watched_by and row.job.allocation) or row.job.id
        turns[met[key]].append(row)
        met[key] += 1
    return turns.values()


def _joined(stored: Row | None, arrived: Row) -> Row:
    if stored is None:
        return arrived._replace(job=arrived.as_observed, left_out=None)
    if (observations := observed(stored.observations, arrived.observations)) == stored.observations:
        return stored
    job = merged(observations)
    # An ended job keeps the time at which its end was first heard: alerts count from then.
    is_news = arrived.heard.at is not None and (job.status != stored.job.status or job.status in OPEN_JOB_STATUSES)
    left_out = stored.left_out if job.provisional or job.watched_by else None
    return Row(job, observations, arrived.heard if is_news else stored.heard, left_out)


def _beside_tasks(job: Job, first_began: float | None, last_ended: float | None) -> jobs.LeftOut:
    if job.provisional:
        return "covered"
    return "engine" if allocations.hosts_engine(job, first_began, last_ended) else None
