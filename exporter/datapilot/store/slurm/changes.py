"""Take in accounts, and derive the rows of the jobs that they and other records have touched."""

import json
import sqlite3
from collections.abc import Iterable

from datapilot.model.labels import RUN_LABELS, UNKNOWN
from datapilot.model.records import Job, Labels, Report
from datapilot.model.slurm import SACCT, identity_of, key_of, own_run_name
from datapilot.store import jobs, runs, totals_matching
from datapilot.store.slurm import accounts, commands, placing, restored
from datapilot.store.slurm.accounts import Account, Claim
from datapilot.store.slurm.combining import Attempt, attempts_from, is_same_attempt, merged_reports
from datapilot.store.slurm.commands import Command

IS_DERIVED = "id GLOB 'slurm:*' AND json_extract(details, '$.slurm.seen_by') IS NOT NULL"


def is_account(job: Job) -> bool:
    return "seen_by" in identity_of(job) and job.id.startswith("slurm:")


class Changes:
    """Gathers what one batch of records touches. `reconcile` then brings the jobs up to date."""

    def __init__(self, db: sqlite3.Connection, heard_at: float) -> None:
        self._db, self._heard_at = db, heard_at
        self._keys: dict[str, None] = {}
        self._task_hashes: dict[int, list[str]] = {}
        self._tasks: dict[int, placing.Tasks | None] = {}
        self._heirs: dict[int, int] = {}
        self._joined: set[int] = set()

    def take_account(self, report: Report) -> bool:
        """Take a report if it is an agent's."""
        if not (isinstance(job := report.record, Job) and is_account(job)):
            return False
        unnamed = report.labels.run == own_run_name(key_of(job))
        labels = report.labels._replace(run=UNKNOWN) if unnamed else report.labels
        claim = Claim.NOBODY if unnamed else Claim.COMMENT_OR_AGENT
        self.add(Account(None, 0, job, labels, claim, report.process, self._heard_at, report.lost_after))
        return True

    def add(self, arrived: Account) -> tuple[Account | None, Account]:
        """Return the account as it was before, and as it is now. Its `run` is 0 where one is to be found."""
        key = key_of(arrived.job)
        known = accounts.of_job(self._db, key)
        is_news = not any(is_same_attempt(account.job, arrived.job) for account in known)
        if is_news and restored.adopt(self._db, self._derived_rows(key), known):
            known = accounts.of_job(self._db, key)
        own = (account for account in known if account.seen_by == arrived.seen_by)
        fitting = [account for account in own if is_same_attempt(account.job, arrived.job)]
        before = min(fitting, key=lambda account: account.job.id != arrived.job.id, default=None)
        account = arrived if before is None else _merged(before, arrived)
        if before is None or account.labels.run != before.labels.run:
            run = arrived.run or self._run_for(account)
            account = account._replace(run=run)
            if before is not None:
                self._leave(before.run, run)
        if account != before:
            accounts.save(self._db, account)
            self._keys[key] = None
            self._joined.add(account.run)
        return before, account

    def _run_for(self, account: Account) -> int:
        named_it = [] if account.claim == Claim.IMPORT else totals_matching.runs_naming(self._db, [account.job])
        return named_it[0] if named_it else placing.run_to_join(self._db, account.job, account.labels, self._heard_at)

    def run_holding(self, report: Report) -> int | None:
        """Where a wrapped command is that named no run. It may have moved to the one that its job names."""
        if not (isinstance(job := report.record, Job) and identity_of(job).get("names_no_run")):
            return None
        return next((command.run for command in commands.with_id(self._db, key_of(job), job.id)), None)

    def note_jobs(self, run: int, stored: Iterable[Job]) -> None:
        """These may be wrapped commands or an engine's tasks, and so stand for an account."""
        for job in stored:
            identity = identity_of(job)
            self._keys |= dict.fromkeys(identity[name] for name in ("job", "array_task") if name in identity)
            if job.fingerprint:
                self._task_hashes.setdefault(run, []).append(job.fingerprint)

    def note_keys(self, keys: Iterable[str]) -> None:
        self._keys |= dict.fromkeys(keys)

    def reconcile(self) -> None:
        if not (self._keys or self._task_hashes):
            return
        if not self._db.execute("SELECT 1 FROM slurm_accounts").fetchone():
            return
        for run, hashes in self._task_hashes.items():
            self.note_keys(self._keys_beside_tasks(run, hashes))
        for run in self._joined:
            self.note_keys(restored.replace_totals(self._db, run))
        for key in self._keys:
            self._derive(key)
        for run, heir in self._heirs.items():
            for _ in self._heirs:
                if self._db.execute("SELECT 1 FROM runs WHERE id = ?", (heir,)).fetchone():
                    placing.dissolve_if_empty(self._db, run, heir)
                    break
                heir = self._heirs.get(heir, heir)  # noqa: PLW2901 - the heir has been dissolved in its turn

    def _keys_beside_tasks(self, run: int, hashes: list[str]) -> list[str]:
        rows = self._db.execute(
            f"""
            SELECT job FROM slurm_accounts WHERE nextflow_task IN (SELECT value FROM json_each(:hashes))
            UNION SELECT job FROM slurm_accounts WHERE run = :run AND (
                json_extract(record, '$.step') NOT GLOB '{placing.NEXTFLOW_PREFIX}*'
                OR EXISTS (SELECT 1 FROM jobs WHERE run = :run AND id = json_extract(record, '$.id'))
            )
            """,
            {"run": run, "hashes": json.dumps(hashes)},
        )
        return [key for (key,) in rows]

    def _leave(self, run: int, heir: int) -> None:
        if run != heir:
            self._heirs[run] = heir

    def _derive(self, key: str) -> None:
        if not (attempts := attempts_from(accounts.of_job(self._db, key))):
            return
        holders = {account.run for attempt in attempts for account in attempt.accounts}
        # Those in other runs are copies, which an exported table brought.
        rows = self._derived_rows(key).items()
        stale = {(run, job_id): job for (run, job_id), job in rows if run in holders or run in self._heirs}
        wrapped = commands.with_id(self._db, key)
        for attempt, inside in zip(attempts, commands.by_attempt(wrapped, [a.job for a in attempts]), strict=True):
            run, is_stood_for = self._place(attempt, inside)
            if inside:
                self._correct(inside, commands.in_zone_of(inside, attempt.job))
            elif not is_stood_for:
                self._write(run, attempt, stale.pop((run, attempt.job.id), None))
        for run, job_id in stale:
            self._db.execute("DELETE FROM jobs WHERE run = ? AND id = ?", (run, job_id))
            runs.update(self._db, run)

    def _derived_rows(self, key: str) -> dict[tuple[int, str], Job]:
        field = "array_task" if "_" in key else "job"
        rows = self._db.execute(
            f"SELECT run, id FROM jobs WHERE details IS NOT NULL AND json_extract(details, '$.slurm.{field}') = ?"
            f" AND {IS_DERIVED}",
            (key,),
        ).fetchall()
        found = {(run, job_id): jobs.select(self._db, run, "id = ?", (job_id,))[0] for run, job_id in rows}
        return {place: job for place, job in found.items() if key_of(job) == key}

    def _place(self, attempt: Attempt, inside: list[Command]) -> tuple[int, bool]:
        """Bring the attempt's accounts and commands into one run. Say also whether tasks there stand for it."""
        db = self._db
        by_claim = sorted(attempt.accounts, key=lambda a: (a.claim, a.seen_by == SACCT), reverse=True)
        unnamed = [c for c in inside if identity_of(c.job).get("names_no_run")]
        named = [command.run for command in inside if command not in unnamed]
        run = min(named) if named else unnamed[0].run if unnamed and not by_claim[0].claim else by_claim[0].run
        of_task = None if inside else placing.run_of_task(db, attempt.job, run)
        run = of_task or run
        for command in unnamed:
            self._move(command, run)
            inside[inside.index(command)] = command._replace(run=run)
        for account in by_claim:
            runs.fill_unknown_labels(db, runs.row_of(db, run), account.labels._replace(run=UNKNOWN))
            if account.run != run:
                db.execute("UPDATE slurm_accounts SET run = ? WHERE id = ?", (run, account.id))
                self._leave(account.run, run)
        placing.name_pipeline(db, run, attempt.job)
        if inside or of_task or restored.is_in_totals(db, run, attempt.job):
            return run, True
        if run not in self._tasks:
            self._tasks[run] = placing.tasks_in(db, run)
        return run, (tasks := self._tasks[run]) is not None and placing.stand_for(tasks, attempt.job)

    def _move(self, command: Command, run: int) -> None:
        if command.run != run:
            db = self._db
            given = json.loads(runs.row_of(db, command.run)["given_labels"])
            labels = Labels(**{name: given[name] for name in RUN_LABELS[1:] if name in given})
            runs.fill_unknown_labels(db, runs.row_of(db, run), labels)
            db.execute(
                "UPDATE OR REPLACE jobs SET run = ? WHERE run = ? AND id = ?", (run, command.run, command.job.id)
            )
            runs.update(db, run)
            runs.update(db, command.run)
            self._leave(command.run, run)

    def _correct(self, inside: list[Command], attempt: Job) -> None:
        for run, stored in inside:
            if (job := commands.corrected(stored, attempt)) != stored:
                jobs.save(self._db, run, [job])
                runs.update(self._db, run)

    def _write(self, run: int, attempt: Attempt, stored: Job | None) -> None:
        job = attempt.job
        # Only a newer heartbeat takes back the ledger's finding that the agent is gone.
        if stored and stored.status == "lost" and job.status == "running" and job.sequence <= stored.sequence:
            job = job._replace(status="lost")
        if job == stored:
            return
        jobs.save(self._db, run, [job])
        runs.update(self._db, run)
        latest = max(attempt.accounts, key=lambda account: account.heard_at or 0)
        # An ended job keeps the time at which its end was first heard: alerts count from then.
        if stored is None or stored.status != job.status or job.status == "running":
            self._db.execute(
                "UPDATE jobs SET process = ?, heard_at = ?, lost_after = ? WHERE run = ? AND id = ?",
                (latest.process, latest.heard_at, latest.lost_after, run, job.id),
            )


def _merged(stored: Account, arrived: Account) -> Account:
    job = merged_reports(stored.job, arrived.job)
    is_older = arrived.job.sequence < stored.job.sequence
    weaker, stronger = (arrived, stored) if arrived.claim < stored.claim or is_older else (stored, arrived)
    labels = weaker.labels._replace(**stronger.labels.known())
    heard = stored if job == stored.job or is_older else arrived
    return heard._replace(id=stored.id, run=stored.run, job=job, labels=labels, claim=max(stored.claim, arrived.claim))
