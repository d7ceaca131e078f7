"""Find a run's jobs among the actions that a crate already has. A doubtful match is no match."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise

from datapilot.errors import excerpt
from datapilot.identity.attempts import Attempt
from datapilot.identity.times import ZONE_STEP_SECONDS
from datapilot.model.records import Job
from datapilot.readers.crate.graph import Entity, Graph, job_id_of, nextflow_hash_of, text_of
from datapilot.store.steps import short_name

CLOCK_SLACK_SECONDS = 30
"""Engines note a job's start before its container or wrapper has begun."""


def _start_of(action: Entity) -> datetime | None:
    with suppress(ValueError):
        if ":" in (text := text_of(action.get("startTime"))):
            return datetime.fromisoformat(text)
    return None


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def could_be_at(action: Entity, first: float | None, last: float | None) -> bool:
    """Whether the action began between these moments, in whatever zone where it names none."""
    if (began := _start_of(action)) is None or first is None:
        return True
    late = _seconds(began) - first + CLOCK_SLACK_SECONDS
    if began.tzinfo is None and abs(late) <= 26 * 3600:
        late %= ZONE_STEP_SECONDS
    return 0 <= late <= (last or first) - first + 2 * CLOCK_SLACK_SECONDS


def _fits(job: Job, action: Entity) -> bool:
    hashes = {nextflow_hash_of(action), job.fingerprint}
    is_other_task = None not in hashes and len(hashes) > 1
    return not is_other_task and could_be_at(action, job.submitted_at or job.started_at, job.started_at or job.ended_at)


def paired(
    graph: Graph, actions: Sequence[Entity], attempts: Sequence[Attempt], own_id: Callable[[Entity], object]
) -> dict[str, Entity]:
    """Each job's action, by the job's id. Raises ValueError where a job could end up in the crate twice."""
    found: dict[str, Entity] = {}
    unclaimed = {action["@id"]: action for action in actions}

    def claim(job_key: Callable[[Job], object], action_key: Callable[[Entity], object], *, exact: bool) -> None:
        groups: dict[object, tuple[list[Job], list[Entity]]] = defaultdict(lambda: ([], []))
        for job in (attempt.job for attempt in attempts if attempt.job.id not in found):
            groups[job_key(job)][0].append(job)
        for action in unclaimed.values():
            groups[action_key(action)][1].append(action)
        groups.pop(None, None)
        for jobs, namesakes in groups.values():
            for job, action in _in_order(jobs, namesakes):
                if exact or _fits(job, action):
                    found[job.id] = unclaimed.pop(action["@id"])

    claim(lambda job: job.id, own_id, exact=True)
    claim(lambda job: job.id, job_id_of, exact=True)
    claim(lambda job: job.fingerprint, nextflow_hash_of, exact=True)
    claim(lambda job: job.name, lambda action: short_name(text_of(action.get("name"))), exact=False)
    claim(lambda job: short_name(job.step).lower(), lambda a: short_name(graph.step_of(a)).lower(), exact=False)
    if unclaimed and (not found or len(found) < len(attempts)):
        action = excerpt(next(iter(unclaimed)))
        raise ValueError(f"its action {action} matches none of the run's jobs by hash, name, step and time")
    return found


def _in_order(jobs: list[Job], actions: list[Entity]) -> list[tuple[Job, Entity]]:
    """Namesakes are told apart by when they began, unless they began together."""
    if len(jobs) != len(actions):
        return []
    if len(jobs) > 1:
        by_start = {_seconds(began): action for action in actions if (began := _start_of(action))}
        job_by_start = {job.started_at: job for job in jobs if job.started_at}
        for starts in (sorted(by_start), sorted(job_by_start)):
            if len(starts) < len(jobs) or any(b - a < 1 for a, b in pairwise(starts)):
                return []
        jobs, actions = [job_by_start[at] for at in sorted(job_by_start)], [by_start[at] for at in sorted(by_start)]
    return list(zip(jobs, actions, strict=True))
