"""Why a run failed, in words that claim no more than the evidence shows."""

from collections.abc import Iterator

from datapilot.analysis.explanation.failures import FailedJob
from datapilot.analysis.explanation.findings import Explanation
from datapilot.identity.failures import signal_in
from datapilot.model.units import counted, readable
from datapilot.store.steps import short_name

_ENDINGS = {
    "out_of_memory": "ran out of memory",
    "time_limit": "reached its time limit",
    "node_failure": "went down with its node",
    "preempted": "was preempted",
    "cancelled": "was cancelled",
    "lost": "stopped reporting",
}
_ADVICE = {
    "out_of_memory": "Request more memory for this step.",
    "time_limit": "Request more time for this step.",
    "lost": "Its node failed, or its wrapper was killed. If Slurm ran it, import its `sacct` listing to learn why.",
}
_SHELL_CODES = {126: "a command that cannot be run", 127: "a command that was not found"}


def failure_sentences(found: Explanation) -> Iterator[str]:
    run, failures = found.run, found.failures
    first = failures.first
    is_broken = run.status in ("failed", "lost")
    if is_broken and (first is None or first.handling != "final"):
        yield _without_a_job(found)
    if first:
        yield f"{_subject(first)} {_ending(first)}{_aftermath(first)}."
        if remark := _remark(first):
            yield remark
        if first.log:
            yield f"Its log is `{first.log}`."
        elif first.scheduler_job:
            yield f"Its log is the output of Slurm job {first.scheduler_job}."
        if tally := _tally(found):
            yield tally
    elif run.failed_by_reason:
        yield f"By reason: {_reasons(found)}."
    if (gathering := failures.gathering) is not None:
        yield (
            f"Failures gather on {gathering.node}: it had {gathering.jobs:,} of {gathering.all_jobs:,},"
            f" but only {gathering.share_of_jobs:.0%} of those steps' jobs. Check that node, or exclude it."
        )


def _without_a_job(found: Explanation) -> str:
    run = found.run
    if found.is_marked:
        return "It was marked as failed with `datapilot runs label`."
    if run.status == "lost":
        return "It stopped reporting before its end, so its outcome is unknown."
    if not run.itemised:
        return "Its single jobs are not in the ledger, so the first failure cannot be named."
    if not found.has_failures_read:
        return "Too many of its jobs went wrong to read them here. `datapilot explain` names the first."
    aborted = f", and {_were(found.failures.aborted_jobs, 'job')} aborted" if found.failures.aborted_jobs else ""
    if signal := signal_in(found.exit_code):
        return f"The run itself was stopped by {signal.name}{aborted}."
    if "uploads_unfinished" in run.caveats:
        return "No job's failure ended it, but Rclone had not uploaded all of its files."
    ending = f"exited with code {found.exit_code}" if found.exit_code else "ended early"
    return f"No job's failure ended it. The run itself {ending}{aborted}, so look at the engine's own output."


def _subject(job: FailedJob) -> str:
    step = short_name(job.step)
    return job.job if step in job.job else f"{job.job}, of the step {step},"


def _ending(job: FailedJob) -> str:
    if job.failure_reason == "signal":
        ending = f"was killed by {job.signal}" if job.signal else "was killed by a signal"
    elif job.failure_reason == "exit_code" and job.exit_code:
        ending = f"exited with code {job.exit_code}"
    else:
        ending = _ENDINGS.get(job.failure_reason or "", "failed")
    node = f" on {job.node}" if job.node else ""
    time = f" after {readable(job.work_seconds, 'seconds')}" if job.work_seconds else ""
    attempt = f", in attempt {job.attempt}" if (job.attempt or 1) > 1 else ""
    return ending + node + time + attempt


def _aftermath(job: FailedJob) -> str:
    return {"retried": ", and was retried", "ignored": ", which the engine ignored"}.get(job.handling, "")


def _remark(job: FailedJob) -> str | None:
    peak, requested = (readable(size, "bytes") for size in (job.peak_resident_memory_bytes, job.memory_bytes))
    memory = None
    if job.memory_bytes:
        memory = f"it peaked at {peak} of the {requested} that it requested"
        memory = memory if job.peak_resident_memory_bytes else f"it requested {requested}, and its peak is unknown"
    if job.probably_memory:
        return f"The cause was probably memory: {memory}. {_ADVICE['out_of_memory']}"
    if job.failure_reason == "out_of_memory" and job.memory_bytes:
        return f"It requested {requested}. {_ADVICE['out_of_memory']}"
    if job.failure_reason == "signal" and job.signal == "SIGKILL":
        return f"Nothing shows who killed it{f': {memory}' if memory else ''}."
    if job.failure_reason == "signal" and job.signal == "SIGUSR2":
        return "Schedulers send that signal to warn of a time limit, so check the step's requested time."
    if job.failure_reason == "exit_code" and job.exit_code in _SHELL_CODES:
        return f"A shell gives that code for {_SHELL_CODES[job.exit_code]}."
    if job.failure_reason is None:
        has_succeeded = job.exit_code == 0
        return "Its command succeeded, so an output may be missing." if has_succeeded else "No source says why."
    return _ADVICE.get(job.failure_reason)


def _tally(found: Explanation) -> str | None:
    failures = found.failures
    parts = {
        f"{counted(failures.final_jobs, 'job')} failed for good": failures.final_jobs,
        f"{_were(failures.retried_attempts, 'attempt')} retried": failures.retried_attempts,
        f"{_were(failures.ignored_jobs, 'failure')} ignored": failures.ignored_jobs,
        f"{_were(failures.aborted_jobs, 'job')} aborted": failures.aborted_jobs,
    }
    if sum(parts.values()) < 2:
        return None
    reasons = f" By reason: {_reasons(found)}." if len(found.run.failed_by_reason) > 1 else ""
    return f"In all, {listed([text for text, count in parts.items() if count])}.{reasons}"


def _reasons(found: Explanation) -> str:
    commonest = sorted(found.run.failed_by_reason.items(), key=lambda item: -item[1])
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in commonest)


def _were(number: int, noun: str) -> str:
    return f"{counted(number, noun)} {'was' if number == 1 else 'were'}"


def listed(words: list[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"
