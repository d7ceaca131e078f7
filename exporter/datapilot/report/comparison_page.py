"""The report: where to run, every section of the catalogue, the consistency checks and the list of runs."""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from datapilot.analysis.consistency import CHECKS, Finding, findings
from datapilot.report import rendering, run_page, where_to_run
from datapilot.report.chart_data import ChartData, series_label
from datapilot.report.model import Comparison, compare_runs
from datapilot.report.sections import GROUPS, SECTIONS, Section
from datapilot.store.steps import DEFAULT_KEPT_STEPS, is_kept
from datapilot.store.summary import RunSummary, summaries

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


class ReportPage(NamedTuple):
    """The page, and how many runs are in it."""

    html: str
    runs: int


def render(
    db: sqlite3.Connection,
    *,
    root: str | None = None,
    filters: Mapping[str, str] | None = None,
    keep_steps: Sequence[str] = DEFAULT_KEPT_STEPS,
) -> ReportPage:
    """`root` is as for `rendering.render`."""
    filters = filters or {}
    everything = summaries(db)
    runs = [run for run in everything if run.has_labels(filters)]
    comparison = compare_runs(db, runs, keep_steps)
    by_check: dict[str, list[Finding]] = {check: [] for check in CHECKS}
    by_run: dict[int, list[Finding]] = {run.id: [] for run in runs}
    for finding in findings(everything):
        if finding.run.id in by_run:
            by_check[finding.check].append(finding)
            by_run[finding.run.id].append(finding)
    charts = ChartData(comparison, everything)
    listed = [_run_entry(run, by_run[run.id], root) | charts.place_of(run) for run in runs]
    html = rendering.render(
        "report.html",
        root=root,
        filters=filters,
        runs=runs,
        starts=[run.started_at for run in runs if run.started_at is not None],
        groups=GROUPS,
        sections=[_section(section, comparison, by_check) for section in SECTIONS],
        checks=CHECKS,
        findings={check: found for check, found in by_check.items() if found or check in _ALWAYS_LISTED},
        data=charts.document() | {"runs": listed, "answers": where_to_run.document(db, filters)},
        # A file has no server to ask, so it carries its runs' pages along.
        run_data=run_page.outlines(db, runs, by_run) if root is None else None,
    )
    return ReportPage(html, len(runs))


def _run_entry(run: RunSummary, found: list[Finding], root: str | None) -> dict[str, Any]:
    return run_page.headline(run) | {
        "link": rendering.run_link(run.labels.run, root),
        "checks": [CHECKS[finding.check].title for finding in found if finding.check != "not_succeeded"],
    }


def _section(section: Section, comparison: Comparison, by_check: Mapping[str, list[Finding]]) -> dict[str, Any]:
    steps = {chart.step for chart in comparison.charts if chart.section.key == section.key and chart.step}
    has_other_steps = not all(is_kept(step, DEFAULT_KEPT_STEPS) for step in steps)
    return section._asdict() | {
        # The catalogue names the section after the default step.
        "title": "Kept Steps Time Spent" if has_other_steps else section.title,
        "notes": [_note(check, by_check[check]) for check in _CHECKS_BESIDE.get(section.key, ()) if by_check[check]],
    }


def _note(check: str, found: list[Finding]) -> dict[str, Any]:
    places = {series_label(finding.run.labels.compute, finding.run.labels.storage) for finding in found}
    return {"check": check, "runs": len(found), "places": sorted(places)}
