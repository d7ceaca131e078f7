"""The home dashboard: what runs now, what failed, and the latest runs."""

from grafana_foundation_sdk.builders.dashboard import Panel
from grafana_foundation_sdk.models import dashboard as models

from datapilot.model.labels import RUN_LABELS
from grafana.generator import layout, notices, panels
from grafana.generator.layout import Band
from grafana.generator.panels import About
from grafana.generator.promql import COMPARED, RUN, Scope, among, rewritten
from grafana.generator.tables import Column, run_table
from grafana.generator.variables import LATEST

ROWS_SHOWN = 50
_RUNNING = LATEST.runs('status="running"')
_BROKEN = 'status=~"failed|lost"'


def with_job_name(values: str, by: str) -> str:
    """Put a job's name in `job`, whether or not honor_labels is on."""
    return f"max by ({by}) ({rewritten(values, 'job', 'exported_job', '(.+)')})"


def run_columns(scope: Scope, runs: str) -> list[Column]:
    """A run at a glance."""
    return [
        Column("Started", among(f"{scope.fact('start_timestamp_seconds')} * 1000", runs), "dateTimeAsIso"),
        Column("Wall time", among(scope.fact("wall_seconds"), runs), "s"),
        Column("Work", among(scope.job_total("work_seconds"), runs), "s"),
        Column("CPU", among(scope.job_total("cpu_seconds"), runs), "s"),
        Column("Jobs", among(scope.fact("jobs"), runs)),
        Column("Retried jobs", among(scope.fact("retried_jobs"), runs)),
    ]


def _counts() -> list[Panel]:
    running_jobs = LATEST.fact("jobs", 'status="running"')
    counted = {
        "Runs": ("Every run that the exporters publish.", LATEST.runs()),
        "Compared": ("Runs that succeeded, with no job counted twice. The means take these.", LATEST.runs(COMPARED)),
        "Running": ("Runs that have not ended.", _RUNNING),
        "Jobs running": ("Jobs that are on a node now.", among(running_jobs, _RUNNING)),
        "Failed or lost": ("Runs that failed, or whose wrapper fell silent.", LATEST.runs(_BROKEN)),
        "With a caveat": ("Consistency checking lists them.", f"sgn({LATEST.fact('caveat_info')})"),
    }
    return [
        panels.stat(About(title, meaning, "0"), "locale", f"sum({values})")
        for title, (meaning, values) in counted.items()
    ]


def _running_now() -> Panel:
    columns = [Column(None, _RUNNING), run_columns(LATEST, _RUNNING)[0]]
    for status in ("pending", "running", "completed", "failed"):
        jobs = among(LATEST.fact("jobs", f'status="{status}"'), _RUNNING)
        columns.append(Column(status.capitalize(), f"({jobs} or {_RUNNING} * 0)"))
    about = About("Running now", "Runs that have not ended, with their jobs by status.", "Nothing is running.")
    return run_table(about, columns, height=5, highest_first="Started")


def _newest(title: str, meaning: str, when_empty: str, *matchers: str, height: int) -> Panel:
    runs = LATEST.runs(*matchers)
    newest = f"topk({ROWS_SHOWN}, {among(LATEST.fact('start_timestamp_seconds'), runs)} or {runs})"
    # Cut at a time, not a rank: topk could break a tie differently in each column's query.
    cut = f"({runs} unless on ({RUN}) ({LATEST.fact('start_timestamp_seconds')} < scalar(min({newest}))))"
    columns = [Column(None, among(LATEST.runs(*matchers, keeping="status"), cut)), *run_columns(LATEST, cut)]
    about = About(title, f"{meaning} The {ROWS_SHOWN} latest by start time, and any without one.", when_empty)
    return run_table(about, columns, labels=(*RUN_LABELS, "status"), height=height, highest_first="Started")


def _failed_jobs() -> Panel:
    labels = ("job", "attempt", "status", "handling", "exit_code", "node")
    failures = LATEST.select("datapilot_job_failure_timestamp_seconds")
    when = Column("When", f"{with_job_name(failures, ', '.join((RUN, *labels)))} * 1000", "dateTimeAsIso")
    about = About(
        "Failed jobs",
        "Each run's latest failed or lost jobs of the last day, and whether they were retried, ignored or final.",
        "No job has failed in the last day.",
    )
    return run_table(about, [when], labels=("run", *labels), height=7, highest_first="When")


def dashboard() -> models.Dashboard:
    frame = layout.frame("home", "What runs now, what failed, and the latest runs.", []).refresh("1m")
    latest = _newest("Latest runs", "Work and CPU are sums over jobs.", "No runs yet.", height=10)
    failed = _newest("Failed runs", "Runs that failed or were lost.", "No run has failed.", _BROKEN, height=7)
    top = [*notices.strip(notices.SETUP), *_counts(), _running_now(), latest]
    return layout.filled(frame, top, [Band("Recent failures", [failed, _failed_jobs()])])
