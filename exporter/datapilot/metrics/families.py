"""Every metric that describes runs, and the lines that carry their series."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Metric, generate_latest

from datapilot.model.measures import DAEMON_MEASURES, EFFICIENCY, ESTIMATES, JOB_METRICS, Measure

JOB_LABELS = ("job", "step", "attempt")
DAEMON_LABELS = ("job", "node", "pid", "started")
TOP_STEPS = 5
EFFICIENCY_NAMES = {f"run_{m.column}{'_ratio' if m.unit == 'ratio' else ''}": m for m in EFFICIENCY}


class Family(NamedTuple):
    """A metric. The series of FAMILIES carry the five run labels, and then these."""

    name: str
    kind: str
    labels: tuple[str, ...]
    meaning: str


def _of_measure(measure: Measure, subject: str, labels: tuple[str, ...]) -> Family:
    return Family(measure.metric(subject), measure.kind, labels, measure.meaning)


def _gauge(name: str, meaning: str, *labels: str) -> Family:
    return Family(f"datapilot_{name}", "gauge", labels, meaning)


FAMILIES = (
    _gauge("run_info", "A run. Means take those with compared=true.", "status", "compared"),
    _gauge("run_tag_info", "A tag of the run.", "key", "value"),
    _gauge("run_start_timestamp_seconds", "When the run began."),
    _gauge("run_end_timestamp_seconds", "When the run ended."),
    _gauge("run_failure_timestamp_seconds", "When the exporter heard that the run failed or was lost. Else its end."),
    _gauge("run_wall_seconds", "Time from the run's start to its end, leaving out cached jobs."),
    _gauge("run_upload_seconds", "The part of wall time in which the command had ended and Rclone still uploaded."),
    _gauge("run_spent_cpu_seconds", "CPU time that the run itself used, leaving out the jobs that it reused."),
    _gauge(
        "run_step_work_seconds", f"Work of the run's {TOP_STEPS} longest steps by short name, folded or not.", "step"
    ),
    _gauge("run_non_disk_read_bytes", "All reads of the run's jobs less their disk reads."),
    _gauge("run_non_disk_written_bytes", "All writes of the run's jobs less their disk writes."),
    _gauge("run_rclone_non_disk_read_bytes", "All reads of the run's Rclone daemons less their disk reads."),
    _gauge("run_rclone_non_disk_written_bytes", "All writes of the run's Rclone daemons less their disk writes."),
    _gauge("run_jobs", "Jobs of the run by status. Every attempt counts.", "status"),
    _gauge("run_failed_jobs", "Failed, cancelled and lost attempts whose reason is known.", "reason"),
    *(Family(f"datapilot_{name}", "gauge", (), measure.meaning) for name, measure in EFFICIENCY_NAMES.items()),
    *(_gauge(f"run_{measure.column}", measure.meaning) for measure in ESTIMATES),
    _gauge("run_retried_jobs", "Jobs that were tried more than once, by attempts taken.", "attempts"),
    _gauge("run_file_size_bytes", "Size of the run's inputs, intermediates or outputs.", "role"),
    _gauge("run_files", "Number of the run's input, intermediate or output files.", "role"),
    _gauge("run_caveat_info", "A reason to read the run's figures with care.", "reason"),
    _gauge("run_finding_info", "A consistency check that points the run out, and the figures why.", "check", "detail"),
    _gauge("run_pending_since_timestamp_seconds", "When the run's longest-waiting job was submitted."),
    _gauge("job_info", "A job that is not folded.", *JOB_LABELS, "status", "node", "exit_code"),
    _gauge("job_start_timestamp_seconds", "When a job that is neither folded nor cached began.", *JOB_LABELS),
    _gauge("job_end_timestamp_seconds", "When a job that is neither folded nor cached ended.", *JOB_LABELS),
    _gauge(
        "job_failure_timestamp_seconds",
        "When a job failed or was lost, for the last day's latest failures of each run, folded or not.",
        *(*JOB_LABELS, "status", "handling", "node", "exit_code"),
    ),
    _gauge("job_failure_info", "Why a job with a failure timestamp failed.", *JOB_LABELS, "reason"),
    *(_of_measure(measure, "job", JOB_LABELS) for measure in JOB_METRICS),
    _gauge("rclone_info", "An Rclone daemon that is not folded.", *DAEMON_LABELS, "mount_point", "shared"),
    *(_of_measure(measure, "rclone", DAEMON_LABELS) for measure in DAEMON_MEASURES),
)


class _Empty(NamedTuple):
    family: Family

    def collect(self) -> list[Metric]:
        name, kind = self.family.name, self.family.kind
        return [Metric(name.removesuffix("_total"), self.family.meaning, kind)]


@cache
def heading(family: Family) -> bytes:
    """The HELP and TYPE lines."""
    registry = CollectorRegistry()
    registry.register(_Empty(family))
    return generate_latest(registry)


def label_text(labels: Mapping[str, object]) -> str:
    """Labels as they stand between the braces. One whose value is None is left out."""
    return ",".join(f'{name}="{_escaped(value)}"' for name, value in labels.items() if value is not None)


def _escaped(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value).replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


def number_text(value: float) -> str:
    return repr(value).removesuffix(".0")
