"""What the ledger knows of a run without reading its jobs."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from datapilot.identity.outcome import Failure
from datapilot.model.labels import RUN_LABELS
from datapilot.model.records import FileSet, Job, Labels
from datapilot.store.daemons import DaemonUse

CAVEATS = {
    "resumed": "Some jobs were cached by an earlier launch. They count in the sums, but not in wall time.",
    "partly_run": "Some jobs were reused and have no figures, so the sums are too low. It stays out of the means.",
    "nothing_measured": "No job of it was measured, so it stays out of the means.",
    "excluded": "It was taken out of the means. `datapilot runs label --include` puts it back.",
    "counted_elsewhere": "Its jobs already count in another compared run, so it stays out of the means.",
    "partial_measures": "Some completed jobs lack measures that others have, so those sums are too low.",
    "retries_uncounted": "Its source has no attempt numbers, so retried jobs cannot be counted.",
    "sizes_incomplete": "Files were still being uploaded, or could not all be read, when sizes were taken.",
    "shared_daemon": "An Rclone daemon may also have worked for others. Its figures include that work.",
    "uploads_unfinished": "Rclone still had files to upload when last seen. Its figures are too low; check the remote.",
    "partial_gpu_time": "GPU time is known for only some of its jobs that had a GPU, so the sum is too low.",
    "partial_energy": "Energy was measured for only some of its jobs, so the sum is too low.",
    "partial_estimate": "Energy and CO2e were estimated for only some of its jobs, so those sums are too low.",
    "node_energy": "Slurm measured the energy of whole nodes, which includes that of any other job on them.",
    "gpu_energy": "NVML measured the energy of GPUs alone, without CPUs and memory.",
    "pruned": "Its single jobs were pruned. Its totals are whole.",
    "cache_passes": (
        "Rclone read far more than it transferred, and wrote nearly as much: data passed through its local"
        " cache several times. This costs local IO, not network traffic."
    ),
    "discarded_read_ahead": (
        "Rclone read far more than it passed on: seeks and early closes threw its read-ahead away. This is"
        " real network traffic that its own count omits. Try --buffer-size 0."
    ),
}
LEFT_OUT_OF_MEANS = frozenset(("partly_run", "nothing_measured", "excluded"))
_COLUMNS = f"id, revision, {', '.join(RUN_LABELS)}, status, eligible, compared, failed_at, summary"


class RunSummary(NamedTuple):
    """One run. `totals`, `rclone` and `files` omit whatever is unknown."""

    id: int
    revision: int
    """Changes whenever anything about the run does."""
    labels: Labels
    status: str
    compared: bool
    started_at: float | None
    ended_at: float | None
    wall_seconds: float | None
    totals: dict[str, float]
    """By job measure: the sum over jobs, or for memory the maximum."""
    jobs_by_status: dict[str, int]
    retried_jobs: dict[int, int]
    """Jobs by the number of attempts they took, where that is more than one."""
    failures: list[Failure]
    """The latest few, final ones first."""
    pending_since: float | None
    """When the longest-waiting job was submitted."""
    daemons: list[DaemonUse]
    rclone: dict[str, float]
    """By daemon measure: the sum over daemons."""
    files: dict[str, FileSet]
    caveats: list[str]
    """Keys of CAVEATS."""
    upload_seconds: float | None = None
    """The part of wall time in which the command had ended and Rclone was still uploading."""
    itemised: bool = True
    """Its jobs in the ledger add up to its totals. Those of a pruned run, or of one from a run table, do not."""
    failed_at: float | None = None
    """When live reports told the ledger that it had failed or was lost."""
    failed_by_reason: Mapping[str, int] = {}
    """Every attempt whose reason is known."""
    efficiency: Mapping[str, float] = {}
    """By column of `measures.EFFICIENCY`."""
    tags: Mapping[str, str] = {}
    note: str | None = None
    draw: Sequence[float] | None = None
    """The fields of a `power.Draw`, where its jobs have what an estimate of energy needs."""

    @property
    def job_count(self) -> int:
        return sum(self.jobs_by_status.values())

    def amplification(self) -> dict[str, float]:
        """What Rclone did, as multiples of the run's files and of its own transfer count."""
        sizes = {role: found.size_bytes for role, found in self.files.items()}
        both = None if None in (pair := (sizes.get("input"), sizes.get("output"))) else sum(filter(None, pair))
        ratios = {
            "reads / input size": (self.rclone.get("read_bytes"), sizes.get("input")),
            "writes / output size": (self.rclone.get("written_bytes"), sizes.get("output")),
            "transferred / input and output": (self.rclone.get("transferred_bytes"), both),
            "reads / transferred": (self.rclone.get("read_bytes"), self.rclone.get("transferred_bytes")),
        }
        return {title: amount / base for title, (amount, base) in ratios.items() if amount is not None and base}


def _summary_from(row: sqlite3.Row) -> RunSummary:
    run, revision, *labels, status, eligible, compared, failed_at, summary = row
    # Earlier releases wrote a ratio that overflowed as Infinity, which only the slower decoder reads.
    fields: dict[str, Any] = (json.loads if "Infinity" in summary else msgspec.json.decode)(summary)
    fields["retried_jobs"] = {int(attempts): jobs for attempts, jobs in fields["retried_jobs"].items()}
    fields["failures"] = [Failure(*failure) for failure in fields["failures"]]
    fields["daemons"] = [DaemonUse(*daemon) for daemon in fields.get("daemons", ())]
    fields["files"] = {role: FileSet(*file_set) for role, file_set in fields.get("files", {}).items()}
    fields.setdefault("rclone", {})
    if eligible and not compared:
        fields["caveats"].append("counted_elsewhere")
    return RunSummary(run, revision, Labels(*labels), status, bool(compared), failed_at=failed_at, **fields)


def summaries(db: sqlite3.Connection, *, after_revision: int = 0) -> list[RunSummary]:
    """Settled runs, oldest first. Those with no start time come first of all."""
    rows = db.execute(f"SELECT {_COLUMNS} FROM runs WHERE revision > ?", (after_revision,))
    return sorted(map(_summary_from, rows), key=lambda run: (run.started_at or 0, run.id))


def summaries_of(db: sqlite3.Connection, runs: Iterable[int]) -> list[RunSummary]:
    query = f"SELECT {_COLUMNS} FROM runs WHERE id IN (SELECT value FROM json_each(?))"
    return list(map(_summary_from, db.execute(query, (json.dumps(list(runs)),))))


def summary_of(db: sqlite3.Connection, run: int) -> RunSummary:
    return _summary_from(db.execute(f"SELECT {_COLUMNS} FROM runs WHERE id = ?", (run,)).fetchone())


def last_revision(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT ifnull(max(revision), 0) FROM runs").fetchone()[0])


def headlines(db: sqlite3.Connection, runs: Iterable[int]) -> dict[int, tuple[Labels, str, int, int]]:
    """Each run's labels, status, number of jobs and revision."""
    columns = ", ".join(("id", "status", "jobs", "revision", *RUN_LABELS))
    query = f"SELECT {columns} FROM runs WHERE id IN (SELECT value FROM json_each(?))"
    rows = db.execute(query, (json.dumps(list(runs)),))
    return {run: (Labels(*labels), status, jobs, revision) for run, status, jobs, revision, *labels in rows}


def is_best_source(db: sqlite3.Connection, run: int, arrived: Sequence[Job]) -> bool:
    """Whether no better source has reported the run's jobs."""
    (best,) = db.execute("SELECT ifnull(max(quality), 0) FROM jobs WHERE run = ?", (run,)).fetchone()
    known = set().union(*(job.measures for job in arrived))
    return all(job.quality >= best for job in arrived[:1]) and known >= summary_of(db, run).totals.keys()
