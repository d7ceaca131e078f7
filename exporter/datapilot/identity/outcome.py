"""A run's totals and outcome, from its jobs and from what was stated about it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from math import fsum
from operator import itemgetter
from typing import NamedTuple, TypeVar

from datapilot.identity import power
from datapilot.identity.attempts import link_attempts
from datapilot.identity.facts import Facts, best_statement, progress, span_of
from datapilot.identity.failures import reason_of
from datapilot.identity.reservation import Reservation, request_in, reservation_of
from datapilot.model.measures import BY_COLUMN, JOB_METRICS, NETWORK, POWER
from datapilot.model.records import OPEN_JOB_STATUSES, Job, Quality, Run, RunTable

MAX_FAILURES_KEPT = 20
SAME_MOMENT_SECONDS = 0.0022
"""`runs list` writes its times in milliseconds."""

# A brief job has no memory sample, a wrapped one may have no setup, and only containers count
# their network. None of these leaves a sum short. GPUs and energy have caveats of their own.
_SUMMED = frozenset(
    m.column for m in JOB_METRICS if m.combine == "sum" and m.column != "setup_seconds" and m not in NETWORK + POWER
)
_COMBINE = {column: max if measure.combine == "max" else fsum for column, measure in BY_COLUMN.items()}

Value = TypeVar("Value")


class Tally(NamedTuple):
    """Some jobs, counted. Two tallies add up, so a long run's jobs need not be read again."""

    jobs_by_status: dict[str, int]
    totals: dict[str, float]
    completed_with: dict[str, int]
    """How many completed jobs have each summed measure."""
    first_began: float | None
    last_ended: float | None
    has_unmeasured_reuse: bool
    """Snakemake and cwltool keep no figures of the jobs that they reuse."""
    power: power.Sums
    reservation: Reservation


class Failure(NamedTuple):
    """A job that failed or was lost."""

    job: str
    step: str
    attempt: str
    status: str
    handling: str
    """final, retried or ignored."""
    node: str | None
    exit_code: int | None
    at: float | None
    """When a live report of it arrived, so that a node's wrong clock cannot hide it. Else its end."""
    reason: str | None = None
    ended_at: float | None = None


class Trouble(NamedTuple):
    """What went wrong in a run."""

    retried_jobs: Mapping[str, int] = {}
    """Jobs by the number of attempts they took."""
    are_retries_uncounted: bool = False
    endings: Sequence[str] = ()
    """The statuses of last attempts that went wrong and were not ignored."""
    failed_by_reason: Mapping[str, int] = {}
    failures: Sequence[Failure] = ()


def columns_if_alike(rows: Sequence[Mapping[str, Value]]) -> dict[str, Sequence[Value]]:
    """Nearly always all rows have the same keys, and then they are turned into columns many times faster."""
    if len(widths := set(map(len, rows))) == 1 and max(widths) > 1:
        names = sorted(rows[0])
        with suppress(KeyError):
            return dict(zip(names, zip(*map(itemgetter(*names), rows), strict=True), strict=True))
    return {}


def combine(parts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Sum each measure, or take its maximum, over the parts that have it."""
    parts = list(parts)
    if len(parts) == 1:
        return dict(parts[0])
    columns = columns_if_alike(parts) or {
        column: [part[column] for part in parts if column in part] for column in sorted(set().union(*parts))
    }
    return {column: _COMBINE[column](values) for column, values in columns.items()}


def tally_of(jobs: Sequence[Job]) -> Tally:
    by_status: dict[str, int] = {}
    for job in jobs:
        by_status[job.status] = by_status.get(job.status, 0) + 1
    measures = [job.measures for job in jobs]
    totals = combine(measures)
    completed = [job.measures for job in jobs if job.status == "completed"]
    if completed and min(map(len, completed)) == len(totals):
        completed_with = dict.fromkeys(_SUMMED.intersection(totals), len(completed))
    else:
        completed_with = {name: n for name, n in Counter(chain.from_iterable(completed)).items() if name in _SUMMED}
    is_reuse_unmeasured = "cached" in by_status and any(
        job.status == "cached" and job.quality == Quality.MEASURED and "work_seconds" not in job.measures
        for job in jobs
    )
    has_requests = "cpus" in totals or "memory_bytes" in totals
    reservation = reservation_of(map(request_in, measures)) if has_requests else Reservation()
    sums = power.sums_of(jobs, totals)
    return Tally(by_status, totals, completed_with, *span_of(jobs), is_reuse_unmeasured, sums, reservation)


def added(one: Tally, other: Tally) -> Tally:
    return Tally(
        dict(Counter(one.jobs_by_status) + Counter(other.jobs_by_status)),
        combine((one.totals, other.totals)),
        dict(Counter(one.completed_with) + Counter(other.completed_with)),
        min(filter(None, (one.first_began, other.first_began)), default=None),
        max(filter(None, (one.last_ended, other.last_ended)), default=None),
        one.has_unmeasured_reuse or other.has_unmeasured_reuse,
        power.plus(one.power, other.power),
        one.reservation.plus(other.reservation),
    )


def is_troubled(job: Job) -> bool:
    return job.status in ("failed", "aborted", "lost") or (job.attempt or 1) > 1


def trouble_in(jobs: Sequence[Job], heard_at: Mapping[str, float | None]) -> Trouble:
    """`jobs` must hold every namesake of a troubled job. `heard_at` is by id, for those that were reported live."""
    if not (names := {job.name for job in jobs if is_troubled(job)}):
        return Trouble()
    attempts = link_attempts(job for job in jobs if job.name in names)
    by_kind: dict[tuple[str, str], list[Failure]] = {}
    for attempt in attempts:
        if (job := attempt.job).status in ("failed", "lost"):
            identity = (attempt.label, job.step, attempt.number_label, job.status, attempt.handling)
            at = heard_at.get(job.id) or job.ended_at
            failure = Failure(*identity, job.node, job.exit_code, at, reason_of(job), job.ended_at)
            by_kind.setdefault((attempt.handling, job.status), []).append(failure)
    # Each kind keeps its share, so that a storm of retries cannot hide a final failure.
    share = MAX_FAILURES_KEPT // max(len(by_kind), 1)
    numbers = Counter(attempt.number or 1 for attempt in attempts if not attempt.retried)
    return Trouble(
        {str(number): count for number, count in sorted(numbers.items()) if number > 1},
        any(attempt.number is None for attempt in attempts),
        sorted({attempt.job.status for attempt in attempts if attempt.ends_run}),
        failed_by_reason(attempt.job for attempt in attempts),
        [f for kind in sorted(by_kind) for f in sorted(by_kind[kind], key=lambda f: (-(f.at or 0), f[:3]))[:share]],
    )


def failed_by_reason(jobs: Iterable[Job]) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, map(reason_of, jobs))).items()))


def current_table(facts: Facts, tally: Tally) -> RunTable | None:
    """What a table states holds until the run's jobs show that it went on afterwards."""
    table = facts.table
    is_outgrown = table and table.jobs_by_status and progress(tally.jobs_by_status) > progress(table.jobs_by_status)
    return None if is_outgrown else table


def outcome_of(facts: Facts, tally: Tally, trouble: Trouble) -> Run:
    """The run's status and span. What nobody stated follows from its jobs."""
    statements = dict(facts.statements)
    if (copy := statements.pop("table", None)) is not None and current_table(facts, tally):
        statements["table"] = _beyond_jobs(copy, tally, facts) if tally.jobs_by_status else copy
    run = best_statement(statements) if statements else Run()
    if run.status == "lost" and _was_killed(trouble):
        run = run._replace(status="failed", ended_at=None)
    status = facts.edits.get("status") or run.status or _status_by_jobs(tally, trouble)
    ended_at = None if status == "running" else run.ended_at or tally.last_ended
    return run._replace(status=status, started_at=run.started_at or tally.first_began, ended_at=ended_at)


def _was_killed(trouble: Trouble) -> bool:
    """A scheduler that ends an allocation at a limit also kills the wrapper that would have said so."""
    return "lost" not in trouble.endings and any(
        failure.handling == "final" and failure.reason in ("out_of_memory", "time_limit")
        for failure in trouble.failures
    )


def _beyond_jobs(copy: Run, tally: Tally, facts: Facts) -> Run:
    """A table repeats what its jobs showed. Only what goes beyond them was stated, by a wrapper or by hand."""
    has_original = len(facts.statements) > 1
    has_all_jobs = facts.table is not None and progress(tally.jobs_by_status) >= progress(facts.table.jobs_by_status)

    def stated(moment: float | None, shown: float | None) -> float | None:
        if moment is None or shown is None or not has_all_jobs:
            return moment
        return None if abs(moment - shown) < SAME_MOMENT_SECONDS or (has_original and not facts.run_id) else moment

    return copy._replace(
        status=None if has_original and copy.status == "running" and not facts.run_id else copy.status,
        started_at=stated(copy.started_at, tally.first_began),
        ended_at=stated(copy.ended_at, tally.last_ended),
    )


def _status_by_jobs(tally: Tally, trouble: Trouble) -> str:
    # Daemon readings or sizes can arrive ahead of the first job.
    if not tally.jobs_by_status or not tally.jobs_by_status.keys().isdisjoint(OPEN_JOB_STATUSES):
        return "running"
    if not trouble.endings:
        return "succeeded"
    return "lost" if list(trouble.endings) == ["lost"] else "failed"
