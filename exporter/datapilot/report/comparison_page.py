"""The report: where to run, every section of the catalogue, the consistency checks and the list of runs."""

import sqlite3
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from datapilot.analysis.consistency import CHECKS, Finding, findings
from datapilot.analysis.explanation.progress import Forecaster, Progress
from datapilot.model.tags import PREFIX, tags_among
from datapilot.report import rendering, run_page, where_to_run
from datapilot.report.chart_data import ChartData, series_label
from datapilot.report.model import Comparison, Group, compare_runs
from datapilot.report.sections import GROUPS, SECTIONS, Section
from datapilot.store import selection
from datapilot.store.counters import counter
from datapilot.store.steps import DEFAULT_KEPT_STEPS, is_kept
from datapilot.store.summary import RunSummary

# The checks that bear on a section's figures are also shown beside them.
_CHECKS_BESIDE = {
    "time": ("outlier", "fewer_jobs", "partial_measures"),
    "io": ("disk_near_zero", "partial_measures"),
    "rclone_io": ("cache_passes", "discarded_read_ahead", "shared_daemon", "rclone_disk_near_zero"),
    "file_sizes": ("sizes_incomplete",),
    "file_counts": ("sizes_incomplete",),
    "kept_step_time": ("partial_measures",),
    "io_operations": ("partial_measures",),
    "rclone_operations": ("shared_daemon",),
    "context_switches": ("partial_measures",),
    "job_status": ("not_succeeded",),
    "job_attempts": ("retries_uncounted",),
}
_ALWAYS_LISTED = ("outlier", "fewer_jobs", "disk_near_zero")


class Room(NamedTuple):
    """How much a page holds."""

    runs: int
    """In the charts."""
    groups: int
    """Combinations of labels among those runs."""
    unsuccessful: int
    """Runs that are listed beyond those, because they are running, failed or were lost."""
    kept_step_cells: int
    """Kept steps times the runs and groups that their charts hold."""
    findings: int
    """Of each check."""


LIVE_ROOM = Room(runs=1000, groups=200, unsuccessful=5000, kept_step_cells=10_000, findings=100)
FILE_ROOM = Room(runs=10_000, groups=2000, unsuccessful=20_000, kept_step_cells=1_000_000, findings=1000)


class ReportPage(NamedTuple):
    """The page, how many runs are in it, and what to say if those are not all."""

    html: str
    runs: int
    coverage: str | None


def edition(db: sqlite3.Connection) -> str:
    """Changes whenever a run does, or is deleted."""
    return str(counter(db, "revision"))


def render(
    db: sqlite3.Connection,
    *,
    root: str | None = None,
    filters: Mapping[str, str] | None = None,
    keep_steps: Sequence[str] = DEFAULT_KEPT_STEPS,
    memory: where_to_run.Memory | None = None,
) -> ReportPage:
    """`root` is as for `rendering.render`."""
    filters, room = filters or {}, FILE_ROOM if root is None else LIVE_ROOM
    runs, matching = _charted(db, filters, room), selection.count(db, filters)
    coverage = _coverage(len(runs), matching)
    groups = len({Group.of(run.labels, "storage") for run in runs})
    # A group has several means, and a run one value.
    max_steps = max(room.kept_step_cells // (len(runs) + 5 * groups + 1), 1)
    comparison = compare_runs(db, runs, keep_steps, max_steps)
    by_check: dict[str, list[Finding]] = {check: [] for check in CHECKS}
    by_run: dict[int, list[Finding]] = {run.id: [] for run in runs}
    for finding in findings(_with_peers(db, runs, filters, room)):
        if finding.run.id in by_run:
            by_check[finding.check].append(finding)
            by_run[finding.run.id].append(finding)
    charts = ChartData(comparison, selection.providers(db))
    progress_of = partial(Forecaster().progress_of, db, now=time.time())
    listed = [_run_entry(run, by_run[run.id], root, progress_of(run)) | charts.place_of(run) for run in runs]
    others = [run for run in selection.unsuccessful(db, filters) if run not in by_run]
    for run in selection.one_by_one(db, others[: room.unsuccessful]):
        # A file has no outline of these.
        listed.append(_run_entry(run, [], root, progress_of(run)) | ({"link": None} if root is None else {}))
    answers = where_to_run.document(db, filters, {} if memory is None else memory)
    data = {"runs": rendering.packed(listed), "answers": answers, "coverage": coverage}
    labels = [(name, value) for name, value in filters.items() if not name.startswith(PREFIX)]
    html = rendering.render(
        "report.html",
        root=root,
        filters=filters,
        edition=edition(db),
        query=[*labels, *(("tag", f"{key}={value}") for key, value in tags_among(filters).items()), ("format", "csv")],
        runs=runs,
        matching=matching,
        running=any(entry["status"] == "running" for entry in listed),
        unlisted=max(len(others) - room.unsuccessful, 0),
        max_findings=room.findings,
        starts=[run.started_at for run in runs if run.started_at is not None],
        groups=GROUPS,
        sections=[_section(section, comparison, by_check) for section in SECTIONS],
        checks=CHECKS,
        findings={check: found for check, found in by_check.items() if found or check in _ALWAYS_LISTED},
        data=charts.document() | data,
        # A file has no server to ask, so it carries its runs' pages along.
        run_data=run_page.outlines(db, runs, by_run) if root is None else None,
    )
    return ReportPage(html, len(runs), coverage)


def _charted(db: sqlite3.Connection, filters: Mapping[str, str], room: Room) -> list[RunSummary]:
    """The newest runs of each group, whatever became of them: choosing by outcome would bend the means.

    Of too many groups, those stay that have a rival to be compared with, and then those that ran last.
    """
    runs = selection.oldest_first(db, selection.newest_of_each_group(db, filters, room.runs))
    latest = {Group.of(run.labels, "storage"): place for place, run in enumerate(runs)}
    rivals = Counter(group[:2] for group in latest)
    last_run = {group[:2]: place for group, place in sorted(latest.items(), key=lambda item: item[1])}
    kept = set(sorted(latest, key=lambda group: (rivals[group[:2]] == 1, -last_run[group[:2]]))[: room.groups])
    return [run for run in runs if Group.of(run.labels, "storage") in kept]


def _coverage(charted: int, matching: int) -> str | None:
    if charted == matching:
        return None
    return (
        f"The charts cover {charted:,} of {matching:,} runs: the newest of each provider, beginning with the pipelines"
        " that ran on several."
    )


def _with_peers(
    db: sqlite3.Connection, runs: list[RunSummary], filters: Mapping[str, str], room: Room
) -> list[RunSummary]:
    """A run is judged against the runs of its workload, also those that the filters hide."""
    if not runs or filters.keys() <= {"pipeline", "samples"}:
        return runs
    values = {name: {getattr(run.labels, name) for run in runs} for name in ("pipeline", "samples")}
    shared = {name: own.pop() for name, own in values.items() if len(own) == 1}
    return list({run.id: run for run in (*runs, *_charted(db, shared, room))}.values())


def _run_entry(run: RunSummary, found: list[Finding], root: str | None, progress: Progress | None) -> dict[str, Any]:
    return {
        **run_page.headline(run),
        **(run_page.under_way(run, progress) if run.status == "running" else {}),
        "link": rendering.run_link(run.labels.run, root),
        "checks": [CHECKS[finding.check].title for finding in found if finding.check != "not_succeeded"],
    }


def _section(section: Section, comparison: Comparison, by_check: Mapping[str, list[Finding]]) -> dict[str, Any]:
    steps = {chart.step for chart in comparison.charts if chart.section.key == section.key and chart.step}
    has_other_steps = not all(is_kept(step, DEFAULT_KEPT_STEPS) for step in steps)
    return section._asdict() | {
        # The catalogue names the section after the default step.
        "title": "Kept Steps Time Spent" if has_other_steps else section.title,
        "steps_left_out": comparison.steps_left_out if section.source == "kept_steps" else 0,
        "notes": [_note(check, by_check[check]) for check in _CHECKS_BESIDE.get(section.key, ()) if by_check[check]],
    }


def _note(check: str, found: list[Finding]) -> dict[str, Any]:
    places = {series_label(finding.run.labels.compute, finding.run.labels.storage) for finding in found}
    return {"check": check, "runs": len(found), "places": sorted(places)}
