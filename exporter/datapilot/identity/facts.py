"""What is known of a run beside its jobs, and how two such accounts become one."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from datapilot.identity.labels import Claim, Claims, Weight, claims_of, claims_of_remarks, lent, strongest
from datapilot.model.labels import GROUP_LABELS, MAX_LABEL_LENGTH, RUN_LABELS, UNKNOWN
from datapilot.model.records import OPEN_JOB_STATUSES, Job, Labels, Launch, Quality, Remarks, Run, RunTable
from datapilot.model.tags import tags_among

Speaker = Literal["table", "follower", "engine", "wrapper"]
SPEAKERS: tuple[Speaker, ...] = ("table", "follower", "engine", "wrapper")
"""Who can state a run's outcome and span, the least trusted first."""

Span = tuple[float | None, float | None]
_LABEL_NAMES, _NO_REMARKS = frozenset(RUN_LABELS), Remarks()


class Facts(NamedTuple):
    """`combined` gives the same result in any order, so these never need to be taken apart again."""

    claims: Claims
    whole: bool = False
    """Some source vouches that its jobs are one launch. Otherwise they only gather under a name."""
    statements: Mapping[Speaker, Run] = {}
    run_id: str | None = None
    launch: str | None = None
    source: str | None = None
    """The first file that told of it."""
    table: RunTable | None = None
    task_span: Span | None = None
    """From the first of an engine's tasks to the last, where it has any."""
    edits: Mapping[str, str] = {}
    """What `datapilot runs label` set: the status, and whatever a claim can be about. A blank takes one off."""
    pruned: bool = False
    edit_times: Mapping[str, float] = {}
    """Exports carry edits between ledgers, so the latest must be known."""

    @property
    def name(self) -> Claim:
        return self.claims["run"]

    @property
    def is_named(self) -> bool:
        return self.name.is_given

    @property
    def grip(self) -> int:
        """A job that two runs want goes to the one with the firmer grip."""
        return Weight.EDIT if self.whole else self.name.weight

    def labels(self) -> Labels:
        return Labels._make(map(self._decided().get, RUN_LABELS, Labels()))

    def remarks(self) -> Remarks:
        if not self.edits and _LABEL_NAMES.issuperset(self.claims):
            return _NO_REMARKS
        decided = self._decided()
        return Remarks(tags_among(decided), decided.get("note") or None, bool(decided.get("excluded")))

    def _decided(self) -> dict[str, str]:
        return {name: claim.value for name, claim in self.claims.items()} | dict(self.edits)

    def answers_to(self, name: str) -> bool:
        return name in (self.name.value, self.edits.get("run"))

    def contradicts(self, claims: Claims) -> bool:
        """Whether the labels say that this run and another ran in different places."""
        return any(
            claims[name].value not in (self.claims[name].value, self.edits.get(name))
            for name in GROUP_LABELS
            if name in claims and name in self.claims and claims[name].is_given and self.claims[name].is_given
        )


FactsOf = Callable[[int], Facts]
"""Gives a stored run's facts."""


def of_file(launch: Launch, flags: Labels) -> Facts:
    first = launch.jobs[0] if launch.jobs else None
    # The source that knows the launch best suggests the best name.
    rank = (first.quality if first else 0) + (0 if launch.fragment else 10) + (10 if launch.run.launch else 0)
    claims = defaults(launch.suggested_name, first if launch.labels.run == flags.run == UNKNOWN else None, rank)
    # An export has the labels that were last chosen for the run.
    claims |= claims_of(launch.labels, Weight.SOURCE, rank=bool(launch.table)) | claims_of(flags, Weight.FLAG)
    if launch.given_tags or any(launch.remarks):
        claims |= claims_of_remarks(launch.remarks, Weight.SOURCE, rank=bool(launch.table))
        claims |= claims_of_remarks(Remarks(launch.given_tags), Weight.FLAG)
    if launch.fragment:
        return Facts(claims, source=launch.source)
    run, table = launch.run._replace(launch=None), launch.table
    if table is not None and launch.jobs:
        # What a part of a job table says about the whole run cannot be checked against the run.
        if (table.jobs or 0) > len(launch.jobs):
            run = Run()
        table = table._replace(jobs_by_status=dict(Counter(job.status for job in launch.jobs)))
    run_id = None if launch.run_id == launch.run.launch else launch.run_id
    statements: dict[Speaker, Run] = {"engine" if table is None else "table": run}
    facts = Facts(claims, True, statements, run_id, launch.run.launch, launch.source, table)
    if table is None or not table.edit_times:
        return facts
    return _with_exported_edits(facts, table, launch.run.status if table.is_status_chosen else None)


def _with_exported_edits(facts: Facts, table: RunTable, status: str | None) -> Facts:
    """An export only says what was edited. The values are in its cells, which the flags of its import may correct."""
    shown = Labels()._asdict() | facts._decided() | {"status": status or ""}
    return facts._replace(edits={name: shown.get(name, "") for name in table.edit_times}, edit_times=table.edit_times)


def defaults(name: str, job: Job | None, rank: int) -> dict[str, Claim]:
    """An allocation that names no run is averaged with those of its name, and not with every other job."""
    claims = {"run": Claim(0, rank, name)}
    if job is not None and job.watched_by and job.step != UNKNOWN:
        claims["pipeline"] = Claim(0, rank, job.step[:MAX_LABEL_LENGTH].strip())
    return claims


def combined(stored: Facts, arrived: Facts) -> Facts:
    is_same_file = stored.source == arrived.source
    claims = strongest(stored.claims, arrived.claims, is_same_file=is_same_file)
    whole = stored.whole or arrived.whole
    # Pruning makes a run whole, and must not take away the pipeline that its job's name gave it.
    if (whole or claims["run"].is_given) and not stored.pruned:
        claims = {name: claim for name, claim in claims.items() if name == "run" or claim.is_given}
    statements = dict(stored.statements)
    for speaker, run in arrived.statements.items():
        statements[speaker] = _later(run, statements.get(speaker, run))
    table = stored.table or arrived.table
    if stored.table and arrived.table:
        said = [(facts.table, facts.statements["table"]) for facts in (stored, arrived) if facts.table]
        table, statements["table"] = _later_table(said[::-1] if is_same_file else said)
    edits, edit_times = _latest_edits(stored, arrived) if is_same_file else _latest_edits(arrived, stored)
    return Facts(
        claims,
        whole,
        statements,
        stored.run_id or arrived.run_id,
        max(stored.launch or "", arrived.launch or "") or None,
        (arrived.source if arrived.whole and not stored.whole else None) or stored.source or arrived.source,
        table,
        _widest(stored.task_span, arrived.task_span),
        edits,
        stored.pruned,
        edit_times,
    )


def _latest_edits(one: Facts, other: Facts) -> tuple[Mapping[str, str], Mapping[str, float]]:
    """The edits of both, and their times. Of two that were made at once, the other's stands."""
    edits, times = dict(one.edits), dict(one.edit_times)
    for name, value in other.edits.items():
        if (moment := other.edit_times.get(name, 0)) >= times.get(name, 0):
            edits[name], times[name] = value, moment
    return edits, times


def with_edits_of(heir: Facts, emptied: Facts) -> Facts:
    """A run's facts, once it has taken the last job of another. Its own edits stand, and so does a name from a flag."""
    kept = {*heir.edits, *["run"] * (heir.name.weight >= Weight.FLAG)}
    edits = {name: value for name, value in emptied.edits.items() if name not in kept}
    times = {name: emptied.edit_times.get(name, 0) for name in edits}
    return heir._replace(edits={**heir.edits, **edits}, edit_times={**heir.edit_times, **times})


def with_loan(facts: Facts, lender: Facts) -> Facts:
    """A run's facts, once it has taken a job of another run."""
    claims = lent(lender.claims)
    if lender.name.weight > facts.name.weight:
        claims["run"] = lender.name
    return combined(facts, facts._replace(claims=claims))


def with_tasks(facts: Facts, jobs: Sequence[Job]) -> Facts:
    tasks = [
        job
        for job in jobs
        if (job.fingerprint or job.likeness)
        and not (job.watched_by or job.provisional or job.quality == Quality.MEASURED)
    ]
    return facts._replace(task_span=_widest(facts.task_span, span_of(tasks))) if tasks else facts


def span_of(jobs: Sequence[Job]) -> Span:
    """Cached jobs ran in an earlier launch."""
    fresh = [job for job in jobs if job.status != "cached"]
    began = min(filter(None, [job.submitted_at or job.started_at for job in fresh]), default=None)
    return began, max(filter(None, [job.ended_at for job in fresh]), default=None)


def progress(jobs_by_status: Mapping[str, int]) -> tuple[int, int]:
    """Rises as a run goes on, and so tells an old account of it from a new one."""
    jobs = sum(jobs_by_status.values())
    return jobs, jobs - sum(jobs_by_status.get(status, 0) for status in (*OPEN_JOB_STATUSES, "lost"))


def best_statement(statements: Mapping[Speaker, Run]) -> Run:
    ranked = sorted(statements, key=lambda speaker: (_how_far(statements[speaker]), SPEAKERS.index(speaker)))
    run = Run()
    for speaker in ranked:
        is_found = run.status == "lost" != statements[speaker].status
        run = _filled(statements[speaker], run._replace(ended_at=None) if is_found else run)
    return run


def _how_far(run: Run) -> int:
    return {None: 0, "running": 1, "lost": 1}.get(run.status, 2)


def _filled(run: Run, other: Run) -> Run:
    return Run._make(mine if mine is not None else theirs for mine, theirs in zip(run, other, strict=True))


def _later(*both: Run) -> Run:
    run, other = sorted(both, key=lambda run: (_how_far(run), run.sequence, run.status == "lost"), reverse=True)
    # The end of a lost run is only when that was noticed.
    return _filled(run, other._replace(ended_at=None) if other.status == "lost" != run.status else other)


def _later_table(both: list[tuple[RunTable, Run]]) -> tuple[RunTable, Run]:
    def age(said: tuple[RunTable, Run]) -> tuple[object, ...]:
        return (*progress(said[0].jobs_by_status), _how_far(said[1]))

    both = sorted(both, key=age, reverse=True)
    (table, run), (other, other_run) = both
    if age(both[0]) != age(both[1]) and other.jobs_by_status:
        return table, run
    # The run table and the job table of one moment complete each other.
    return RunTable._make(mine or theirs for mine, theirs in zip(table, other, strict=True)), _filled(run, other_run)


def _widest(one: Span | None, other: Span | None) -> Span | None:
    if one is None or other is None:
        return one or other
    return min(filter(None, (one[0], other[0])), default=None), max(filter(None, (one[1], other[1])), default=None)
