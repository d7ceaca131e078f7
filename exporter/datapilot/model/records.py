"""The records that every source becomes. Times are Unix seconds; what is unknown is None or absent."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from datapilot.model.labels import UNKNOWN

OPEN_JOB_STATUSES = ("pending", "running")
UNFINISHED_JOB_STATUSES = (*OPEN_JOB_STATUSES, "lost")
JOB_STATUSES = (*OPEN_JOB_STATUSES, "completed", "cached", "failed", "aborted", "lost")
RUN_STATUSES = ("running", "succeeded", "failed", "lost")
FAILURE_ACTIONS = ("retry", "ignore", "stop")
FAILURE_REASONS = (
    *("out_of_memory", "time_limit", "node_failure", "preempted", "cancelled"),
    *("signal", "exit_code", "lost"),
)
SCHEDULER = "scheduler"
"""The `watched_by` of an allocation as a whole, on however many nodes it ran."""
TIMELINE_COLUMNS = ("cpu_seconds", "resident_memory_bytes", "virtual_memory_bytes", "read_bytes", "written_bytes")
PROGRESS_KEYS = ("progress_ratio", "expected_end_at", "earliest_end_at", "latest_end_at")
"""What `runs list` adds for a running run. It is a guess of the moment, so no import keeps it."""
ROLES = ("input", "intermediate", "output")


class Labels(NamedTuple):
    """What a run is called and where it ran."""

    run: str = UNKNOWN
    pipeline: str = UNKNOWN
    compute: str = UNKNOWN
    storage: str = UNKNOWN
    samples: str = UNKNOWN

    def known(self) -> dict[str, str]:
        return {name: value for name, value in zip(self._fields, self, strict=True) if value != UNKNOWN}


class Remarks(NamedTuple):
    """What is said of a run beside its labels."""

    tags: Mapping[str, str] = {}
    note: str | None = None
    excluded: bool = False
    """Someone took it out of the means."""


class Quality(IntEnum):
    """A source's rank. Where two sources describe one job, the figures of the better one stand."""

    DOUBTFUL = 0
    """From a last line that may have been cut."""
    PARTIAL = 1
    """From a file that knows a job's figures, and little of the job."""
    ROUNDED = 2
    """An engine's figures in human units. Its times may have been read in the wrong zone."""
    REPORTED = 3
    """An engine's figures in raw units."""
    MEASURED = 4
    """Measured by Datapilot itself."""


class Job(NamedTuple):
    """One attempt at one computation, as one source saw it or as the ledger has merged several."""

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
    """The engine's key for the job, which is the same in every launch that reuses it."""
    quality: int = int(Quality.REPORTED)
    """A plain number, which is quicker than an enumeration to pickle and to store."""
    sequence: int = 0
    """Rises with each report of a live job, so that a late one changes nothing."""
    details: Mapping[str, Any] | None = None
    """Descriptive facts as JSON, such as image, cpu_model, host_cores and instance_type, and the path of its log."""
    timeline: Sequence[Sequence[float | None]] | None = None
    """Samples: the seconds since the job's start, then TIMELINE_COLUMNS."""
    failure_reason: str | None = None
    """One of FAILURE_REASONS, where the source states it. `identity.failures` works out the rest."""
    likeness: str | None = None
    """A digest of the job, where its source has no key. Two jobs can share one by chance."""
    scheduler_job: str | None = None
    """The scheduler's number for the allocation in which the job ran."""
    array_task: str | None = None
    """That allocation's place in an array, such as 7_1."""
    cluster: str | None = None
    nodes: int | None = None
    watched_by: str | None = None
    """Set where the record is of the allocation itself: SCHEDULER, or the node whose share it describes."""
    provisional: bool = False
    """It stands in for an engine's task, and so does not count in a run that has the engine's own records."""
    copied: bool = False
    """From a table, which may be an old or edited copy, and so never overrules its original."""

    @property
    def allocation(self) -> str | None:
        """The scheduler's id, as people see it."""
        return self.array_task or self.scheduler_job

    @property
    def began_at(self) -> float | None:
        return self.submitted_at or self.started_at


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
    tags: Mapping[str, str] | None = None
    version: str | None = None
    """Of the pipeline, by its engine's word. A tag of that name comes first."""
    excluded_because: str | None = None
    """Takes the run out of the means and the failure rates, and becomes its note."""


class RunTable(NamedTuple):
    """What a table or crate states about a whole run."""

    typed: bool = False
    """Its jobs do not come from a ledger, so they have no ids of their own."""
    jobs: int | None = None
    """How many jobs the whole run has."""
    jobs_by_status: Mapping[str, int] = {}
    retried_jobs: Mapping[str, int] = {}
    totals: Mapping[str, float] | None = None
    """Only in a run table, which has these in place of jobs."""
    rclone: Mapping[str, float] = {}
    files: Mapping[str, int] = {}
    """By column of the run table, such as input_bytes."""
    caveats: Sequence[str] = ()
    job_key: str | None = None
    """A key of one of its jobs, by which the totals and the jobs find each other."""
    same_jobs_as: Sequence[str] = ()
    """The names of runs that share jobs with this one."""
    efficiency: Mapping[str, float] = {}
    edit_times: Mapping[str, float] = {}
    """When `datapilot runs label` set each of the labels and remarks that it did, and the status."""
    is_status_chosen: bool = False
    """Otherwise an edit of the status only left it to the records again."""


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
    """Its jobs only lie together. Each goes to the run that a better source gives it."""
    labels: Labels = Labels()
    """Labels that the file itself states. The user's own come first."""
    run_id: str | None = None
    table: RunTable | None = None
    remarks: Remarks = Remarks()
    """Those that the file itself states."""
    given_tags: Mapping[str, str] = {}
    """The user's, from flags, a manifest or the path."""


Change = Literal["new", "updated", "unchanged"]


class Receipt(NamedTuple):
    """A run as it stands after an import."""

    run: int
    labels: Labels
    status: str
    jobs: int
    change: Change
    notes: Sequence[str]
    is_best_source: bool
    """No better source has reported the run's jobs, so what this file lacks is really missing."""
