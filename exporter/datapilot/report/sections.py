"""The catalogue of sections, which both the Grafana dashboards and the HTML report are built from."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from datapilot.model.measures import BY_COLUMN, MEMORY, TIMES, Unit

Source = Literal["jobs", "kept_steps", "rclone", "file_sizes", "file_counts", "job_status", "job_attempts"]


class Figure(NamedTuple):
    """One thing that runs are compared by."""

    key: str
    """A measure's column, a role of files, or a name of its own where `difference` is set."""
    title: str
    unit: Unit
    meaning: str
    difference: tuple[str, str] | None = None
    """Two columns: the figure is the first one's run total less the second's."""
    size_line: str | None = None
    """The role whose size is drawn beside it: what one download or upload would move."""

    def value(self, totals: Mapping[str, float]) -> float | None:
        if self.difference is None:
            return totals.get(self.key)
        whole, part = (totals.get(column) for column in self.difference)
        return None if whole is None or part is None else whole - part


class Section(NamedTuple):
    """Figures that belong together. The two that count jobs have none: their series are the statuses or attempts."""

    key: str
    group: str
    title: str
    source: Source
    run_value: str
    """How one run's value is computed."""
    when_empty: str
    """Why there may be nothing to show, and what would change that."""
    figures: tuple[Figure, ...] = ()


GROUPS = {"main": "Main comparison", "additional": "Additional run data", "consistency": "Consistency checking"}


def _figure(column: str, size_line: str | None = None) -> Figure:
    measure = BY_COLUMN[column]
    return Figure(column, measure.title, measure.unit, measure.meaning, size_line=size_line)


def _io(reads_line: str | None = None, writes_line: str | None = None) -> tuple[Figure, ...]:
    return (
        _figure("read_bytes", reads_line),
        _figure("written_bytes", writes_line),
        _figure("disk_read_bytes", reads_line),
        _figure("disk_written_bytes", writes_line),
        Figure(
            "non_disk_read_bytes",
            "Non-disk reads",
            "bytes",
            "All reads less disk reads: cache, pipes and network. Mapped files can make it negative.",
            ("read_bytes", "disk_read_bytes"),
            reads_line,
        ),
        Figure(
            "non_disk_written_bytes",
            "Non-disk writes",
            "bytes",
            "All writes less disk writes: pipes and network. Whole pages are written, so it can be negative.",
            ("written_bytes", "disk_written_bytes"),
            writes_line,
        ),
    )


_TIMES = tuple(_figure(measure.column) for measure in TIMES)
_CALLS = (_figure("read_syscalls"), _figure("write_syscalls"))
_SUM = "The sum over the run's jobs, every attempt included."
_PER_DAEMON = "The maximum of each Rclone daemon, then the sum over daemons."
_NO_RCLONE = "No Rclone daemon was measured. Run the pipeline under `datapilot run`, on a mount."
_NO_FILES = "No files were measured. Give --inputs, --intermediates and --outputs to `datapilot run`."


def _needs(fields: str) -> str:
    return f"These runs lack it. For Nextflow, import the execution report or add {fields} to trace.fields."


SECTIONS = (
    Section(
        "time",
        "main",
        "Run Time Spent",
        "jobs",
        "The sum over the run's jobs, every attempt included, so on a cluster far above wall time.",
        _needs("submit,start,complete") + " For `datapilot job`, give --submitted-at and --setup.",
        _TIMES,
    ),
    Section("io", "main", "Run IO", "jobs", _SUM, _needs("rchar,wchar,read_bytes,write_bytes"), _io()),
    Section(
        "rclone_io",
        "main",
        "Run Rclone IO",
        "rclone",
        _PER_DAEMON,
        _NO_RCLONE,
        (*_io("input", "output"), _figure("transferred_bytes")),
    ),
    Section(
        "file_sizes",
        "main",
        "Pipeline Input/Output File Sizes",
        "file_sizes",
        "The size of the files, each counted once however many links it has.",
        _NO_FILES,
        (
            Figure("input", "Input size", "bytes", "Size of the run's input files."),
            Figure("intermediate", "Intermediate size", "bytes", "Size of what is neither input nor output."),
            Figure("output", "Output size", "bytes", "Size of the run's output files, once uploaded."),
        ),
    ),
    Section(
        "file_counts",
        "main",
        "Pipeline Input/Output File Counts",
        "file_counts",
        "The number of files, each counted once however many links it has.",
        _NO_FILES,
        (
            Figure("input", "Input files", "count", "Number of the run's input files."),
            Figure("output", "Output files", "count", "Number of the run's output files."),
        ),
    ),
    Section(
        "kept_step_time",
        "additional",
        "STAR Align Jobs Time Spent",
        "kept_steps",
        "The sum over the jobs of one kept step, by the last part of its name.",
        "These runs have no such step, or lack this time. --keep-steps chooses the steps; the default is STAR_ALIGN*.",
        _TIMES,
    ),
    Section("io_operations", "additional", "Run IO Operations", "jobs", _SUM, _needs("syscr,syscw"), _CALLS),
    Section("rclone_operations", "additional", "Run Rclone IO Operations", "rclone", _PER_DAEMON, _NO_RCLONE, _CALLS),
    Section(
        "memory",
        "additional",
        "Run Memory Usage",
        "jobs",
        "The maximum over the run's jobs.",
        _needs("peak_rss,peak_vmem,rss,vmem"),
        tuple(_figure(measure.column) for measure in MEMORY),
    ),
    Section(
        "context_switches",
        "additional",
        "Run Context Switches",
        "jobs",
        _SUM,
        _needs("vol_ctxt,inv_ctxt"),
        (_figure("voluntary_context_switches"), _figure("involuntary_context_switches")),
    ),
    Section(
        "job_status",
        "consistency",
        "Job Status",
        "job_status",
        "The number of jobs with each status, every attempt included.",
        "There are no jobs yet.",
    ),
    Section(
        "job_attempts",
        "consistency",
        "Job Attempts",
        "job_attempts",
        "The number of jobs by the attempts they took, for those tried more than once.",
        "No job was tried more than once. Nextflow traces count retries only with the attempt field.",
    ),
)
