"""The records that every source becomes. Times are Unix seconds; what is unknown is None or absent."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from datapilot.model.labels import UNKNOWN

OPEN_JOB_STATUSES = ("pending", "running")
JOB_STATUSES = (*OPEN_JOB_STATUSES, "completed", "cached", "failed", "aborted", "lost")
RUN_STATUSES = ("running", "succeeded", "failed", "lost")
FAILURE_ACTIONS = ("retry", "ignore", "stop")
TIMELINE_COLUMNS = ("cpu_seconds", "resident_memory_bytes", "virtual_memory_bytes", "read_bytes", "written_bytes")
ROLES = ("input", "intermediate", "output")


class Labels(NamedTuple):
    """What a run is called and where it ran."""

    run: str = UNKNOWN
    pipeline: str = UNKNOWN
    compute: str = UNKNOWN
    storage: str = UNKNOWN
    samples: str = UNKNOWN

    def known(self) -> dict[str, str]:
        return {name: value for name, value in self._asdict().items() if value != UNKNOWN}


class Quality(IntEnum):
    """Where two sources describe one job, the figures of the better one stand."""

    DOUBTFUL = 0
    """From a last line that may have been cut."""
    PARTIAL = 1
    """From a file that knows a job's figures, and little of the job."""
    ROUNDED = 2
    """An engine's figures in human units."""
    REPORTED = 3
    """An engine's figures in raw units."""
    MEASURED = 4
    """Measured by Datapilot itself."""


class Job(NamedTuple):
    """One attempt at one computation."""

    id: str
    """Unique in its run, and the same however often or by whichever way the job is reported."""
    name: str
    step: str
    status: str
    measures: Mapping[str, float]
    """By column of `measures.JOB_MEASURES`."""
    attempt: int | None = None
    exit_code: int | None = None
    node: str | None = None
    submitted_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    on_failure: str | None = None
    """What the engine did about a failure: one of FAILURE_ACTIONS."""
    task_id: str | None = None
    """The engine's number for the job, unique in one launch."""
    fingerprint: str | None = None
    """The same in every launch that reuses the job. It starts with ~ where a reader had to derive it."""
    quality: int = Quality.REPORTED
    sequence: int = 0
    """Rises with each report of a live job, so that a late one changes nothing."""
    details: Mapping[str, Any] | None = None
    """Descriptive facts as JSON, such as image, cpu_model, host_cores, host_memory_bytes and instance_type."""
    timeline: Sequence[Sequence[float | None]] | None = None
    """Samples: the seconds since the job's start, then TIMELINE_COLUMNS."""


class Run(NamedTuple):
    """What the wrapper or engine states about a run. The ledger derives the rest from its jobs."""

    status: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    exit_code: int | None = None
    launch: str | None = None
    """The engine's own identity for the launch."""
    sequence: int = 0
    upload_seconds: float | None = None
    """The wait for uploads after the command ended. `ended_at` comes after it."""


class Daemon(NamedTuple):
    """One reading of an Rclone mount daemon, whose counters run from its own start."""

    id: str
    """Boot, PID and start tick: unlike `started_at`, these do not move with the clock."""
    node: str
    pid: int
    started_at: float
    taken_at: float
    job: str
    mount_point: str
    measures: Mapping[str, float]
    """By column of `measures.DAEMON_MEASURES`."""
    owned: bool = False
    """Started for this run, so that all it did belongs to the run."""
    used: bool = True
    """Something shows that the run uses its mount."""
    shared: bool = False
    """It was seen to work for something other than the run."""


class FileSet(NamedTuple):
    """The size of a run's inputs, intermediates or outputs."""

    role: str
    taken_at: float
    size_bytes: int | None = None
    files: int | None = None
    complete: bool = True


Record = Run | Job | Daemon | FileSet


class Report(NamedTuple):
    """A record on its way from a node to the ledger."""

    labels: Labels
    record: Record
    run_id: str | None = None
    """Set by `datapilot run`, so that two runs of one name stay apart."""
    process: str | None = None
    """The reporting process, by which the ledger's host can tell at once that it is gone."""
    lost_after: float | None = None
    """Seconds of silence after which a running job or run counts as lost."""


class Launch(NamedTuple):
    """All that a reader found about one run."""

    source: str
    format: str
    suggested_name: str
    jobs: Sequence[Job]
    run: Run = Run()
    notes: Sequence[str] = ()
    """What the user should know about how the file was read."""
    shortfalls: Sequence[str] = ()
    """What the file lacks, and how to get it. Not shown where a better source has filled the run."""
    fragment: bool = False
    """Some jobs of a run, which further files may add to."""
    labels: Labels = Labels()
    """Labels that the file itself states. The user's own come first."""
    table: Mapping[str, Any] | None = None
    """Set where the file is a table or crate, with what else it states: see `store.stated.Stated`."""
