"""Point out runs whose figures deserve a second look. No check takes a run out of the means."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from statistics import median, multimode
from typing import NamedTuple

from datapilot.model.labels import GROUP_LABELS
from datapilot.model.measures import Unit
from datapilot.model.units import counted, readable
from datapilot.store.summary import CAVEATS, RunSummary

PEER_CHECKS = ("outlier", "fewer_jobs")
DISK_CHECKS = ("disk_near_zero", "rclone_disk_near_zero")
MIN_RUNS_FOR_OUTLIERS = 3
MIN_OUTLIER_SHARE = 0.25
"""Of the median. In a very steady group, a slight difference would otherwise stand out."""
MIN_OUTLIER_DISTANCE = {"seconds": 1, "bytes": 2**20}
NEAR_ZERO_SHARE = 0.01
MIN_BYTES_FOR_DISK_CHECK = 16 * 2**20


class Check(NamedTuple):
    """One reason for a second look."""

    title: str
    meaning: str


class Finding(NamedTuple):
    """A check that applies to a run."""

    check: str
    """A key of CHECKS."""
    run: RunSummary
    detail: str = ""


_CAVEAT_TITLES = {
    "gpu_energy": "GPU energy",
    "partial_gpu_time": "Partial GPU time",
    "resumed": "Resumed",
    "partly_run": "Only partly run",
    "counted_elsewhere": "Counted in another run",
    "partial_measures": "Measures missing from some jobs",
    "retries_uncounted": "Retries not counted",
    "sizes_incomplete": "File sizes incomplete",
    "shared_daemon": "Shared Rclone daemon",
    "cache_passes": "Repeated passes through Rclone's cache",
    "discarded_read_ahead": "Discarded read-ahead",
}
CHECKS = {
    "outlier": Check(
        "Outlying figures",
        "Far from the median of the compared runs with the same pipeline, samples, compute and storage."
        " It still counts in the means.",
    ),
    "fewer_jobs": Check(
        "Fewer jobs than usual",
        "Fewer jobs succeeded than is usual for the pipeline and sample count, so its sums may be too low."
        " A trace that was cut short looks clean: mark such a run with `datapilot runs label RUN --status failed`.",
    ),
    "disk_near_zero": Check(
        "Disk counters near zero",
        "Under 1% of the jobs' reads or writes were counted as disk IO. GPFS, network storage, FUSE mounts and"
        " the page cache bypass those counters, so compare providers by all reads and all writes.",
    ),
    "rclone_disk_near_zero": Check(
        "Rclone's disk counters near zero",
        "Under 1% of Rclone's reads or writes were counted as disk IO. Its traffic goes over the network, and"
        " its cache may be in memory or on network storage.",
    ),
    "not_succeeded": Check("Not succeeded", "Failed, lost or still running, so it stays out of the compared runs."),
    **{key: Check(_CAVEAT_TITLES.get(key, key.replace("_", " ").capitalize()), text) for key, text in CAVEATS.items()},
}

_WATCHED: tuple[tuple[str, Unit, Callable[[RunSummary], float | None]], ...] = (
    ("Work", "seconds", lambda run: run.totals.get("work_seconds")),
    ("Full time", "seconds", lambda run: run.totals.get("full_seconds")),
    # A resumed run's wall time leaves out its cached jobs.
    ("Wall time", "seconds", lambda run: None if "resumed" in run.caveats else run.wall_seconds),
    ("All reads", "bytes", lambda run: run.totals.get("read_bytes")),
    ("All writes", "bytes", lambda run: run.totals.get("written_bytes")),
    ("Peak real memory", "bytes", lambda run: run.totals.get("peak_resident_memory_bytes")),
    ("Rclone reads", "bytes", lambda run: run.rclone.get("read_bytes")),
    ("Rclone writes", "bytes", lambda run: run.rclone.get("written_bytes")),
)


def findings(runs: Sequence[RunSummary]) -> list[Finding]:
    """At most one for each check and run. Pass every run: a run is judged by its peers."""
    found = peer_findings(runs)
    for run in runs:
        found += disk_findings(run)
        if run.status != "succeeded":
            found.append(Finding("not_succeeded", run, run.status))
        found += [Finding(caveat, run) for caveat in run.caveats]
    return found


def peer_findings(runs: Sequence[RunSummary]) -> list[Finding]:
    """Of PEER_CHECKS, which can begin or cease to apply to a run that has not changed."""
    found = [finding for peers in _compared_by(runs, GROUP_LABELS) for finding in outliers(peers)]
    # The number of jobs does not depend on the provider, so a provider's only run can be judged too.
    return found + [
        finding for peers in _compared_by(runs, ("pipeline", "samples")) for finding in _short_of_jobs(peers)
    ]


def disk_findings(run: RunSummary) -> list[Finding]:
    sides = zip(DISK_CHECKS, (run.totals, run.rclone), strict=True)
    return [Finding(check, run, detail) for check, totals in sides if (detail := "; ".join(_disk_near_zero(totals)))]


def _compared_by(runs: Sequence[RunSummary], labels: Sequence[str]) -> list[list[RunSummary]]:
    groups, key_of = defaultdict(list), attrgetter(*labels)
    for run in runs:
        if run.compared:
            groups[key_of(run.labels)].append(run)
    return [peers for peers in groups.values() if len(peers) > 1]


def outliers(peers: list[RunSummary]) -> list[Finding]:
    """Among compared runs that have the same labels."""
    details = defaultdict(list)
    for title, unit, value_of in _WATCHED:
        values = {run.id: value for run in peers if (value := value_of(run)) is not None}
        if len(values) < MIN_RUNS_FOR_OUTLIERS:
            continue
        # An outlier would drag the mean and the standard deviation along, and so hide itself.
        middle = median(values.values())
        spread = median(abs(value - middle) for value in values.values())
        # Three or four runs say little about the spread, so they need a wider margin.
        margin = (5 if len(values) >= 5 else 10) * spread
        limit = max(margin, MIN_OUTLIER_SHARE * abs(middle), MIN_OUTLIER_DISTANCE[unit])
        for run_id, value in values.items():
            if abs(value - middle) > limit:
                details[run_id].append(f"{title} {readable(value, unit)}, median {readable(middle, unit)}")
    return [Finding("outlier", run, "; ".join(details[run.id])) for run in peers if run.id in details]


def _short_of_jobs(peers: list[RunSummary]) -> Iterator[Finding]:
    # Failed attempts are left out, or one run's retries would make all the others look short.
    counts = [run.jobs_by_status.get("completed", 0) + run.jobs_by_status.get("cached", 0) for run in peers]
    usual = max(multimode(counts))
    for run, count in zip(peers, counts, strict=True):
        if count < usual:
            yield Finding("fewer_jobs", run, f"{counted(count, 'job')}, usually {usual:,}")


def _disk_near_zero(totals: Mapping[str, float]) -> Iterator[str]:
    for column, verb in (("read_bytes", "read"), ("written_bytes", "written")):
        whole, disk = totals.get(column, 0), totals.get(f"disk_{column}")
        if disk is not None and whole >= MIN_BYTES_FOR_DISK_CHECK and disk < NEAR_ZERO_SHARE * whole:
            yield f"{readable(disk, 'bytes')} of {readable(whole, 'bytes')} {verb}"
