"""One run as lines of the text format.

prometheus_client escapes and sorts the labels of every sample anew. A job's twenty series share
theirs, so the lines are written here; tests hold them to that library's parser and to promtool.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from datapilot.analysis.consistency import disk_findings
from datapilot.analysis.wording import distinct_names
from datapilot.identity.attempts import Attempt
from datapilot.identity.outcome import Failure
from datapilot.metrics.families import EFFICIENCY_NAMES, TOP_STEPS, label_text, number_text
from datapilot.metrics.snapshot import Doubts
from datapilot.model.measures import DAEMON_MEASURES, ESTIMATES, JOB_METRICS
from datapilot.store.steps import OTHER_STEPS, StepTotals
from datapilot.store.summary import RunSummary

FOLDED = "(folded)"
ALL_ATTEMPTS = "(all)"
"""The attempt label of folded series that stand for the whole run."""
ENDED_ATTEMPTS = "(ended)"
"""The attempt label of folded series beside which running jobs have series of their own."""

_JOB_NAMES = {measure.column: measure.metric() for measure in JOB_METRICS}
_ESTIMATE_NAMES = {measure.column: measure.metric("run") for measure in ESTIMATES}
_DAEMON_NAMES = {measure.column: measure.metric("rclone") for measure in DAEMON_MEASURES}
# The runs of a pipeline have the same steps.
_short_names = lru_cache(maxsize=32)(distinct_names)


class RunSeries:
    """Collects a run's lines by metric."""

    def __init__(self, run: RunSummary) -> None:
        self._run = run
        self._run_labels = label_text(run.labels._asdict())
        self._lines: dict[str, list[str]] = defaultdict(list)

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def by_metric(self) -> dict[str, bytes]:
        return {name: "".join(lines).encode() for name, lines in self._lines.items()}

    def _labels(self, labels: Mapping[str, object]) -> str:
        return f"{{{self._run_labels},{label_text(labels)}}} " if labels else f"{{{self._run_labels}}} "

    def _add(self, name: str, value: float | None, /, **labels: object) -> None:
        if value is not None:
            name = f"datapilot_{name}"
            self._lines[name].append(f"{name}{self._labels(labels)}{number_text(value)}\n")

    def _add_measures(self, names: dict[str, str], measures: Mapping[str, float], **labels: object) -> None:
        text, lines = self._labels(labels), self._lines
        for column, value in measures.items():
            if name := names.get(column):
                lines[name].append(f"{name}{text}{number_text(value)}\n")

    def add_run(self, failures: Iterable[Failure]) -> None:
        run = self._run
        self._add("run_info", 1, status=run.status, compared=run.compared)
        self._add("run_start_timestamp_seconds", run.started_at)
        self._add("run_end_timestamp_seconds", run.ended_at)
        if run.status in ("failed", "lost"):
            self._add("run_failure_timestamp_seconds", run.failed_at or run.ended_at)
        self._add("run_wall_seconds", run.wall_seconds)
        self._add("run_upload_seconds", run.upload_seconds)
        for prefix, totals in (("run", run.totals), ("run_rclone", run.rclone)):
            for column in ("read_bytes", "written_bytes"):
                if column in totals and f"disk_{column}" in totals:
                    self._add(f"{prefix}_non_disk_{column}", totals[column] - totals[f"disk_{column}"])
        self._add("run_pending_since_timestamp_seconds", run.pending_since)
        for status, count in run.jobs_by_status.items():
            self._add("run_jobs", count, status=status)
        for name, measure in EFFICIENCY_NAMES.items():
            self._add(name, run.efficiency.get(measure.column))
        self._add_measures(_ESTIMATE_NAMES, run.totals)
        for attempts, count in run.retried_jobs.items():
            self._add("run_retried_jobs", count, attempts=attempts)
        for role, file_set in run.files.items():
            self._add("run_file_size_bytes", file_set.size_bytes, role=role)
            self._add("run_files", file_set.files, role=role)
        for key, value in run.tags.items():
            self._add("run_tag_info", 1, key=key, value=value)
        for reason in run.caveats:
            self._add("run_caveat_info", 1, reason=reason)
        self._add_failures(failures)

    def _add_failures(self, failures: Iterable[Failure]) -> None:
        for reason, count in self._run.failed_by_reason.items():
            self._add("run_failed_jobs", count, reason=reason)
        for failure in failures:
            labels = failure._asdict()
            del labels["ended_at"]
            if reason := labels.pop("reason"):
                self._add(
                    "job_failure_info", 1, job=failure.job, step=failure.step, attempt=failure.attempt, reason=reason
                )
            self._add("job_failure_timestamp_seconds", labels.pop("at"), **labels)

    def add_findings(self, doubts: Doubts) -> None:
        # The figures of a running run would make a new series at every scrape.
        own = [] if self._run.status == "running" else disk_findings(self._run)
        for check, detail in (*doubts, *((one.check, one.detail) for one in own)):
            self._add("run_finding_info", 1, check=check, detail=detail)

    def add_spent_cpu(self, seconds: float | None) -> None:
        self._add("run_spent_cpu_seconds", seconds)

    def add_top_steps(self, by_step: Mapping[str, float | None]) -> None:
        work = {step: seconds for step, seconds in by_step.items() if seconds is not None and step != OTHER_STEPS}
        names = _short_names(tuple(work))
        for step in sorted(work, key=lambda step: -work[step])[:TOP_STEPS]:
            self._add("run_step_work_seconds", work[step], step=names[step])

    def add_jobs(self, attempts: Iterable[Attempt]) -> None:
        for attempt in attempts:
            job = attempt.job
            labels = {"job": attempt.label, "step": job.step, "attempt": attempt.number_label}
            self._add("job_info", 1, **labels, status=job.status, node=job.node, exit_code=job.exit_code)
            self._add_measures(_JOB_NAMES, job.measures, **labels)
            # A cached job's times are those of an earlier launch.
            if job.status != "cached":
                self._add("job_start_timestamp_seconds", job.started_at, **labels)
                self._add("job_end_timestamp_seconds", job.ended_at, **labels)

    def add_folded_jobs(self, steps: Iterable[StepTotals], attempt: str) -> None:
        for step in steps:
            self._add_measures(_JOB_NAMES, step.measures, job=FOLDED, step=step.step, attempt=attempt)

    def add_daemons(self) -> None:
        seen = set()
        for daemon in self._run.daemons:
            started = f"{daemon.started_at:.0f}"
            # Containers of one host name can give two daemons the same PID within a second.
            while (daemon.node, daemon.pid, started) in seen:
                started += "+"
            seen.add((daemon.node, daemon.pid, started))
            labels = {"job": daemon.job, "node": daemon.node, "pid": daemon.pid, "started": started}
            self._add("rclone_info", 1, **labels, mount_point=daemon.mount_point, shared=daemon.shared)
            self._add_measures(_DAEMON_NAMES, daemon.measures, **labels)

    def add_folded_daemons(self) -> None:
        labels = dict.fromkeys(("job", "node", "pid", "started"), FOLDED)
        self._add_measures(_DAEMON_NAMES, self._run.rclone, **labels)
