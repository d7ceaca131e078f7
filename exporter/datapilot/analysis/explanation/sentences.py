"""An explanation in plain sentences, the same in the command, on the run's page and in Grafana."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from datapilot.analysis.cost import GB, HOUR
from datapilot.analysis.explanation.activity import Activity
from datapilot.analysis.explanation.failure_sentences import failure_sentences, listed
from datapilot.analysis.explanation.findings import Explanation, rclone_traffic
from datapilot.analysis.explanation.progress import Progress
from datapilot.analysis.explanation.wall_time import Link
from datapilot.analysis.explanation.waste import Waste
from datapilot.analysis.wording import distinct_names
from datapilot.model.labels import UNKNOWN
from datapilot.model.units import counted, iso_time, readable

STEPS_NAMED = 3
LINKS_NAMED = 5
STRAGGLERS_NAMED = 3
WELL_USED = 0.8
_PARTS = {
    "work_seconds": "at work",
    "setup_seconds": "in setup",
    "pending_seconds": "waiting for the scheduler",
    "undivided_seconds": "waiting or in setup",
    "no_job_seconds": "with no job at all",
    "upload_seconds": "waiting for uploads",
}

Names = Mapping[str, str]


class Answer(NamedTuple):
    """One question about a run. `topic` is failure, progress, waste or wall_time."""

    topic: str
    question: str
    sentences: list[str]


def answers(found: Explanation) -> list[Answer]:
    """Only the questions that apply to the run."""
    status = found.run.status
    steps = {link.step for link in found.chain} | {activity.step for activity in found.activities}
    names = distinct_names(steps | {waste.step for waste in found.waste_by_step if waste.step})
    asked = (
        ("failure", "Why it failed" if status in ("failed", "lost") else "What failed", failure_sentences(found)),
        ("progress", "How far it is", _progress(found)),
        ("waste", "What it wasted", _waste(found, names)),
        ("wall_time", "What bounded its wall time", _wall_time(found, names)),
    )
    return [Answer(topic, question, said) for topic, question, sentences in asked if (said := list(sentences))]


def brief_progress(progress: Progress | None) -> str | None:
    """For a cell in a list of runs."""
    if progress is None:
        return None
    if progress.ratio is None:
        return "overdue"
    ends = (_clock(moment, progress.expected_end) for moment in (progress.earliest_end, progress.latest_end))
    return f"{_percent_done(progress.ratio)}, ends {_clock(progress.expected_end)} ({' to '.join(ends)})"


def _clock(moment: float | None, beside: float | None = None) -> str:
    """In UTC, without the day if that is the one of `beside`."""
    day, _, clock = (iso_time(moment) or "")[:16].partition("T")
    return clock if (iso_time(beside) or "").startswith(day) else f"{day} {clock}"


def _percent_done(ratio: float) -> str:
    return f"{int(ratio * 100)}%"


def _span(seconds: float | None) -> str:
    return readable(seconds, "seconds")


def _hours(seconds: float, what: str) -> str:
    size, name = (HOUR, "hours") if seconds >= HOUR else (60, "minutes") if seconds >= 60 else (1, "seconds")
    return f"{seconds / size:,.{0 if seconds >= 10 * size else 1}f} {what} {name}"


def _progress(found: Explanation) -> Iterator[str]:
    run, progress = found.run, found.progress
    if run.status != "running":
        return
    counts = listed([f"{count:,} {status}" for status, count in run.jobs_by_status.items()] or ["none yet"])
    age = f"It has run for {_span(found.now - run.started_at)}. " if run.started_at else ""
    yield f"{age}Jobs: {counts}."
    if progress is None:
        yield "There is no estimate of its end. That needs an earlier successful run with the same labels and steps."
    elif progress.ratio is None or progress.expected_end is None:
        yield f"By {counted(progress.earlier_runs, 'earlier run')} like it, it should have ended by now."
    else:
        ends = (_clock(moment, progress.expected_end) for moment in (progress.earliest_end, progress.latest_end))
        yield (
            f"By {counted(progress.earlier_runs, 'earlier run')} like it, it is {_percent_done(progress.ratio)} through"
            f" and should end in {_span(progress.expected_end - found.now)}, at {_clock(progress.expected_end)} UTC"
            f" (between {' and '.join(ends)})."
        )


def _waste(found: Explanation, names: Names) -> Iterator[str]:
    whole, steps = found.waste, found.waste_by_step
    if whole.cpu_efficiency is None and whole.memory_efficiency is None:
        if found.run.job_count:
            yield "That is unknown, because no job has both a request and a measure of what it used."
        return
    if whole.cpu_efficiency is not None:
        left = _left_idle(whole.idle_core_seconds or 0, "core")
        yield f"It used {readable(whole.cpu_efficiency, 'ratio')} of the cores that it reserved{left}."
        yield from _most_idle("cores", [(step.idle_core_seconds or 0, step) for step in steps], _idle_cores, names)
    if whole.memory_efficiency is not None:
        left = _left_idle((whole.idle_byte_seconds or 0) / GB, "GiB")
        yield f"Its jobs peaked at {readable(whole.memory_efficiency, 'ratio')} of their requested memory{left}."
        yield from _most_idle("memory", [(step.idle_byte_seconds or 0, step) for step in steps], _idle_memory, names)
    yield from _idle_cost(found, names)
    if whole.unsuccessful_core_seconds:
        yield f"Attempts that came to nothing reserved {_hours(whole.unsuccessful_core_seconds, 'core')}."
    is_loose = any(ratio is not None and ratio < WELL_USED for ratio in (whole.cpu_efficiency, whole.memory_efficiency))
    # Requests are sized from completed jobs, and a run that has failed wants mending first.
    if is_loose and found.run.status == "succeeded" and steps:
        labels = found.run.labels
        flags = "".join(
            f" --{name} {shlex.quote(value)}"
            for name in ("pipeline", "compute", "storage", "samples")
            if (value := getattr(labels, name)) != UNKNOWN
        )
        yield f"For requests that fit, run `datapilot predict{flags} --requests nextflow` (or `sbatch`)."


def _left_idle(seconds: float, unit: str) -> str:
    return f", and left {_hours(seconds, unit)} idle" if seconds > 0 else ""


def _most_idle(
    what: str, steps: list[tuple[float, Waste]], phrase: Callable[[Waste, Names], str], names: Names
) -> Iterator[str]:
    worst = [step for idle, step in sorted(steps, key=lambda pair: -pair[0]) if idle > 0]
    if worst and len(steps) > 1:
        yield f"Most idle {what}: {'; '.join(phrase(step, names) for step in worst[:STEPS_NAMED])}."


def _idle_cores(step: Waste, names: Names) -> str:
    used = f"{readable(step.cpu_efficiency, 'ratio')} of {readable(step.cpus, 'count')} used"
    return f"{names[step.step or '']}, {_hours(step.idle_core_seconds or 0, 'core')} ({used})"


def _idle_memory(step: Waste, names: Names) -> str:
    used = f"at most {readable(step.peak_resident_memory_bytes, 'bytes')} of {readable(step.memory_bytes, 'bytes')}"
    return f"{names[step.step or '']}, {_hours((step.idle_byte_seconds or 0) / GB, 'GiB')} ({used})"


def _idle_cost(found: Explanation, names: Names) -> Iterator[str]:
    def money(amount: float | None) -> str:
        return f"{amount or 0:,.2f} {found.currency}".rstrip()

    if (total := found.waste.idle_cost) is None:
        if found.currency is not None and found.waste_by_step:
            yield "Its compute has no price by the core or GB, so what was idle has no cost of its own."
    elif total >= 0.005:
        dearest = [step for step in found.waste_by_step[:STEPS_NAMED] if (step.idle_cost or 0) >= 0.005]
        parts = listed([f"{money(step.idle_cost)} in {names[step.step or '']}" for step in dearest] or [""])
        by_step = f", with {parts}" if dearest and len(found.waste_by_step) > 1 else ""
        yield f"What was idle cost {money(total)}{by_step}."


def _wall_time(found: Explanation, names: Names) -> Iterator[str]:
    run = found.run
    if found.split and (wall := sum(found.split)):
        so_far = " so far" if run.status == "running" else ""
        yield f"Of its {_span(wall)}{so_far}, the run spent {_shares(found.split._asdict())}."
        if found.untimed_jobs:
            yield f"That leaves out {counted(found.untimed_jobs, 'job')} without times, which may fill some gaps."
    elif found.is_brief:
        yield f"It has too many jobs to read here. Run `datapilot explain {shlex.quote(run.labels.run)}`."
    elif not run.itemised:
        yield "That is unknown, because its single jobs are not in the ledger."
    elif found.untimed_jobs:
        yield "Its wall time cannot be split, because its jobs have no start or end."
    yield from _chain(found, names)
    yield from (_activity(activity, names, found) for activity in found.activities)
    if slow := found.stragglers:
        named = "; ".join(
            f"{one.job}{f' on {one.node}' if one.node else ''} took {_span(one.work_seconds)}"
            f" against {_span(one.usual_seconds)}"
            for one in slow[:STRAGGLERS_NAMED]
        )
        yield f"{counted(len(slow), 'job')} took far longer than is usual for the step on this provider: {named}."
    if (node := found.slow_node) is not None:
        yield (
            f"Slow jobs gather on {node.node}: it had {node.jobs:,} of {node.all_jobs:,},"
            f" but only {node.share_of_jobs:.0%} of those steps' jobs."
        )


def _chain(found: Explanation, names: Names) -> Iterator[str]:
    chain = found.chain
    if not chain or found.run.job_count < 2:
        return
    stages = [(step, list(links)) for step, links in groupby(chain, key=lambda link: link.step)]
    seconds = {place: sum(link.seconds for link in links) for place, (_, links) in enumerate(stages)}
    longest = sorted(sorted(seconds, key=lambda place: -seconds[place])[:LINKS_NAMED])
    named = ", then ".join(
        f"{links[0].job if len(links) == 1 else f'{len(links):,} jobs of {names[step]}'} {_span(seconds[place])}"
        for place in longest
        for step, links in [stages[place]]
    )
    subject = "one job" if len(chain) == 1 else f"a chain of {len(chain):,} jobs"
    joint = ", chiefly" if len(longest) < len(stages) else ":"
    yield f"As inferred from times, its end waited for {subject}{joint} {named}."
    parts = {part: sum(getattr(link, part) for link in chain) for part in _PARTS if part in Link._fields}
    if parts["work_seconds"] < 0.9 * sum(parts.values()):
        yield f"That {'job' if len(chain) == 1 else 'chain'} spent {_shares(parts)}."


def _shares(parts: Mapping[str, float]) -> str:
    whole = sum(parts.values())
    # A part that rounds to no share at all is named without one.
    return listed(
        [
            f"{_span(seconds)}{f' ({seconds / whole:.0%})' if seconds >= whole / 200 else ''} {_PARTS[part]}"
            for part, seconds in parts.items()
            if seconds >= min(0.0005, whole / 10)
        ]
    )


def _activity(activity: Activity, names: Names, found: Explanation) -> str:
    cores = f"{activity.average_cpu_cores:.{1 if activity.average_cpu_cores >= 0.95 else 2}f}"
    used = f"{cores} of {readable(activity.cpus, 'count')} cores" if activity.cpus else f"{cores} cores"
    state = {
        "busy": f"was busy on CPU, with {used}",
        "partly_busy": f"kept only {used} busy, so it waited or cannot use more",
        "waiting": f"mostly waited, with {used} busy",
    }[activity.state]
    sentence = f"{names[activity.step]} {state}."
    if activity.with_rclone:
        return (
            f"{sentence} Rclone's traffic went with it: Rclone moved {readable(rclone_traffic(found.run), 'bytes')},"
            f" and this step did {readable(activity.io_share, 'ratio')} of the jobs' reads and writes."
        )
    if activity.with_rclone is False and activity.state != "busy":
        return f"{sentence} Little of Rclone's traffic went with it."
    return sentence
